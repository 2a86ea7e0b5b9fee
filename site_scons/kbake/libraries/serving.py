"""Makes a program that has never heard of kbake find its kernels in a package."""

import atexit
import os
import shutil
import stat
import tempfile
from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from kbake.archive.installed import archive_names, find_installed, means_installed
from kbake.archive.layout import SUFFIX
from kbake.archive.library import open_package
from kbake.libraries.interface import Serving
from kbake.libraries.registry import LIBRARIES
from kbake.model.errors import KbakeError


def private_folder() -> str:
    """A new folder for host code. Whoever may rename a folder above it could put their own code in its place."""
    parent = Path(tempfile.gettempdir()).resolve()
    for folder in (parent, *parent.parents):
        status = folder.stat()
        is_open = status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and status.st_gid != os.getegid())
        if is_open and not status.st_mode & stat.S_ISVTX:
            raise KbakeError(f"other users can replace what is in {folder}; set TMPDIR to a folder of your own")
    return tempfile.mkdtemp(prefix="kbake-serve-", dir=parent)


def serving_variables(package: str, folder: str, command: Sequence[str] = (), *, strict: bool) -> dict[str, str]:
    """Unpacks into the folder what the libraries need, and gives the environment in which they find it."""
    path, version = find_installed(package, None) if means_installed(package) else (package, None)
    has_archives = archive_names(path) if os.path.isdir(path) else path.endswith(SUFFIX) or not os.path.exists(path)
    archives, variables = open_package(path, None, version) if has_archives else [], dict(os.environ)
    try:
        for server in (resolve_name(each.server) for each in LIBRARIES if each.server):
            variables |= server(Serving(path, archives, command, tempfile.mkdtemp(dir=folder), variables, strict))
    finally:
        for archive in archives:
            archive.close()
    if variables == dict(os.environ):
        raise KbakeError(f"{package} has no kernel that a program would find by itself; build it from a `program`")
    return variables


def serve_here(package: str, *, strict: bool) -> None:
    folder, owner = private_folder(), os.getpid()
    atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == owner else None)
    started = os.environ.get("KBAKE_STARTUP", "").split(os.pathsep)
    os.environ |= serving_variables(package, folder, strict=strict)
    for item in os.environ.get("KBAKE_STARTUP", "").split(os.pathsep):
        if item not in started:
            resolve_name(item.replace("=", ":"))()
