"""Finds and opens the files that the commands read: archives, kernel DBs and kpacks."""

import os

from kbake.archive import layout
from kbake.archive.inventory import ArchInventory, take_inventory
from kbake.archive.library import archive_paths
from kbake.archive.reader import Archive
from kbake.export import kdb_reader, kpack, rocm_listing
from kbake.export.kpack_reader import Kpack
from kbake.export.rocm_file import RocmFile
from kbake.model.errors import ArchiveError

_KDB = (".kdb", ".ukdb")


def every_path(path: str) -> list[str]:
    """The file itself, or a folder's files of all three formats."""
    return [each for paths in _by_format(path) for each in paths]


def best_paths(path: str) -> list[str]:
    """A folder's archives; only if it has none, its kpacks or else its kernel DBs, which say less of the same."""
    return _by_format(path)[0]


def kernel_db_paths(path: str) -> list[str]:
    """The file itself, or a folder's kernel DBs, which may be packed."""
    if not os.path.isdir(path):
        return [path]
    paths = _with_kdb_folders(path)
    found = [each for each in paths if each.endswith(_KDB)] or [each for each in paths if each.endswith(".kdb.bz2")]
    if not found:
        raise ArchiveError(f"{path} holds no kernel DB; give a .kdb or .ukdb file, or build with format=kdb")
    return found


def open_file(path: str) -> Archive | RocmFile:
    start = b""
    if os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(32)
    if start.startswith(kpack.MAGIC):
        return Kpack(path)
    if start.startswith(kdb_reader.MAGIC) or path.removesuffix(".bz2").endswith(_KDB):
        return kdb_reader.KernelDb(path)
    if path.endswith(".kpack") and start and not start.startswith((b"PK", b"version https://git-lfs.")):
        raise ArchiveError(f"{path}: the file does not start as a kpack does; fetch or build it again")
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
    paths = _with_kdb_folders(path)
    groups = [
        [each for each in paths if each.endswith(suffix) and not os.path.isdir(each)]
        for suffix in (layout.SUFFIX, ".kpack", _KDB)
    ]
    return [group for group in groups if group] or [archive_paths(path)]


def _with_kdb_folders(path: str) -> list[str]:
    paths = _listed(path)
    return paths + [inner for each in paths if each.endswith("-kdb") and os.path.isdir(each) for inner in _listed(each)]


def _listed(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name[0] != "."]
