"""Finds MIOpen's shared library, and the header that hipRTC puts before each of its HIP sources."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from kbake.backends.programs import Probe
from kbake.libraries.miopen.shared_object import exported_text
from kbake.model.errors import KbakeError
from kbake.model.files import HashedFiles

_NAME = "libMIOpen.so.1"
_LIBRARY_FOLDERS = ("", "lib", "lib64", f"lib/{os.uname().machine}-linux-gnu")


class LibrarySearch(NamedTuple):
    """Where to look. Each may be empty."""

    named: str
    """The user's own file or folder."""
    ld_library_path: str
    rocm: str


def find_library(search: LibrarySearch, files: HashedFiles) -> str:
    """Unless one is named, it is the library that a program would get, or else ROCm's."""
    if named := search.named:
        if found := _first([named, *_below(named, _NAME), *_below(named, "libMIOpen.so")], files):
            return found
        raise KbakeError(f"MIOpen's library is not at {named}; name {_NAME}, or a folder such as /opt/rocm")
    if found := _first(_usual_places(_NAME, search, files), files):
        return found
    raise KbakeError(
        f"MIOpen's library ({_NAME}) was not found; install it (on Debian, libmiopen-dev), "
        "or name it with miopen= (for `kbake check`, --miopen); PyTorch for ROCm has its own in torch/lib"
    )


def hiprtc_header(library: str, hip_major: int, search: LibrarySearch, files: HashedFiles) -> bytes:
    """The header's text. It is empty if the hipRTC of that version is not installed."""
    name = f"libhiprtc-builtins.so.{hip_major}"
    beside = (os.path.join(os.path.dirname(library), each) for each in (name, "libhiprtc.so"))  # as in PyTorch's wheels
    paths = filter(files.is_file, map(os.path.abspath, chain(beside, _usual_places(name, search, files))))
    return next(filter(None, (exported_text(path, "__hipRTC_header") for path in paths)), b"")


def _first(paths: Iterable[str], files: HashedFiles) -> str | None:
    return next(filter(files.is_file, map(os.path.abspath, paths)), None)


def _usual_places(name: str, search: LibrarySearch, files: HashedFiles) -> Iterator[str]:
    yield from (f"{folder}/{name}" for folder in search.ld_library_path.split(os.pathsep) if folder)
    if files.is_file("/etc/ld.so.cache") and (ldconfig := shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin")):
        listing = Probe(files, {}).ask(ldconfig, "-p")
        yield from re.findall(rf"^\s*{re.escape(name)} .* => (.+)", listing, re.MULTILINE)
    for prefix in filter(None, ("/usr", search.rocm, "/opt/rocm")):
        yield from _below(prefix, name)


def _below(prefix: str, name: str) -> list[str]:
    return [os.path.join(prefix, folder, name) for folder in _LIBRARY_FOLDERS]
