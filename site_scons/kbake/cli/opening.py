"""Finds and opens the files that the commands read: archives, kernel DBs and kpacks."""

import os
from pkgutil import resolve_name
from typing import cast

from kbake.archive import layout
from kbake.archive.inventory import ArchInventory, take_inventory
from kbake.archive.library import archive_paths
from kbake.archive.reader import Archive
from kbake.formats import rocm_listing
from kbake.formats.rocm_file import RocmFile, entries
from kbake.libraries.registry import FORMATS
from kbake.model.errors import ArchiveError

# A format that tells more of its kernels comes first, and the libraries' own tell least.
READERS = {name: each.reader for name, each in reversed(FORMATS.items()) if each.reader}


def every_path(path: str) -> list[str]:
    """The file itself, or a folder's files of all three formats."""
    return [each for paths in _by_format(path) for each in paths]


def best_paths(path: str) -> list[str]:
    """A folder's archives; only if it has none, its kpacks or else its kernel DBs, which say less of the same."""
    return _by_format(path)[0]


def open_file(path: str) -> Archive | RocmFile:
    start = b""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(32)
    readers = [each for each in READERS.values() if start.startswith(each.magic)]
    if not (readers or start.startswith((b"PK", b"version https://git-lfs."))) and start:
        readers = [each for each in READERS.values() if path.removesuffix(".bz2").endswith(each.suffixes)]
    if readers:
        return cast(RocmFile, resolve_name(readers[0].opener)(path))
    return Archive(path)


def inventories(path: str) -> dict[str, ArchInventory]:
    """Each arch of the one package that is there."""
    found: list[ArchInventory] = []
    for file in map(open_file, best_paths(path)):
        found += [take_inventory(file)] if isinstance(file, Archive) else rocm_listing.inventories(file)
    if not found:
        raise ArchiveError(f"{path}: it lists no arch; give a file that holds kernels")
    if len(packages := {" ".join(filter(None, (each.name, each.version))) for each in found}) > 1:
        held = ", ".join(sorted(packages))
        raise ArchiveError(f"{path} holds several packages ({held}); name one file, or a folder with one package")
    by_arch = {each.arch: each for each in found}
    if twice := [each.arch for each in found if by_arch[each.arch] is not each]:
        raise ArchiveError(f"{path} holds several files for {twice[0]}; name one file, or a folder with one for each")
    return by_arch


def _by_format(path: str) -> list[list[str]]:
    if not os.path.isdir(path):
        return [archive_paths(path)]
    paths = entries(path, tuple(each.folder_suffix for each in READERS.values() if each.folder_suffix))
    groups = [
        [each for each in paths if each.endswith(suffix) and not os.path.isdir(each)]
        for suffix in ((layout.SUFFIX,), *(each.suffixes for each in READERS.values()))
    ]
    return [group for group in groups if group] or [archive_paths(path)]
