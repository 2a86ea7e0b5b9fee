"""Finds an installed package by its name."""

import os
import re
import sys
from contextlib import closing

from kbake.archive import layout
from kbake.archive.reader import Archive
from kbake.model.errors import ArchiveError
from kbake.model.package import data_folder, wheel_folder
from kbake.model.version import age_order

_PACKAGE_NAME = re.compile("[A-Za-z0-9][A-Za-z0-9._+-]*")
_SYSTEM = ("/usr/local/share", "/usr/share")


def archive_names(folder: str) -> list[str]:
    return sorted(name for name in os.listdir(folder) if name.endswith(layout.SUFFIX) and name[0] != ".")


def means_installed(word: str) -> bool:
    """Whether a word is a package's name, not a path. A folder of that name wins only if it holds archives."""
    if not _PACKAGE_NAME.fullmatch(word) or word.endswith(layout.SUFFIX):
        return False
    if os.path.isdir(word):
        return not _holds_archives(word) and any(map(_holds_archives, _places(word)))
    return not os.path.exists(word)


def installed_folders(name: str) -> list[str]:
    """The installation folders that hold the package, the preferred first."""
    if folders := list(filter(_holds_archives, _places(name))):
        return folders
    raise ArchiveError(
        f"{name}: no such file or folder, and no package of that name is installed among Python's packages or in "
        f"{', '.join(_data_dirs())}; check the path, install the package, or add its DATADIR to XDG_DATA_DIRS"
    )


def find_installed(name: str, version: str | None) -> tuple[str, str]:
    """The first folder with that version; if none is asked for, the first folder and its newest version.

    A folder holds several where a package manager has upgraded only some of the archs.
    """
    held = []
    for folder in installed_folders(name):
        versions = sorted({_version(f"{folder}/{each}") for each in archive_names(folder)})
        if version is None or version in versions:
            return folder, version or max(versions, key=age_order)
        held.append(f"{', '.join(versions)} in {folder}")
    raise ArchiveError(f"{name} {version} is not installed, only {' and '.join(held)}; install the matching archives")


def _version(path: str) -> str:
    with closing(Archive(path)) as archive:
        return archive.version


def _places(name: str) -> list[str]:
    wheels = [os.path.join(entry, wheel_folder(name)) for entry in sys.path]
    return list(dict.fromkeys([*wheels, *(os.path.join(each, data_folder(name)) for each in _data_dirs())]))


def _data_dirs() -> list[str]:
    """The Python environment's own, then those of the XDG Base Directory Specification, which ignores relative ones."""
    own = [] if f"{sys.prefix}/share" in _SYSTEM else [f"{sys.prefix}/share"]
    home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    folders = [*own, home, *os.environ.get("XDG_DATA_DIRS", "").split(":"), *_SYSTEM]
    return list(dict.fromkeys(os.path.normpath(each) for each in folders if os.path.isabs(each)))


def _holds_archives(folder: str) -> bool:
    try:
        return bool(archive_names(folder))
    except OSError:
        return False
