"""Finds a ROCm installation: AMD's, which has a folder of its own, or a distribution's, which lies in /usr."""

import os
import re
from collections.abc import Iterator

from kbake.backends.compiler import MAX_INPUT_BYTES
from kbake.backends.host import Host
from kbake.model.errors import KbakeError
from kbake.model.files import Files

_USUAL_FOLDERS = ("/opt/rocm", "/usr")
_OWN_LLVM = ("llvm", "lib/llvm")


def named_rocm(host: Host, files: Files) -> str | None:
    """The folder that the user has named. It is empty for `rocm=none`, and None if none was named."""
    chosen = host.choices.get("rocm")
    if not chosen:
        return host.variables.get("ROCM_PATH")
    if chosen == "none":
        return ""
    if not is_rocm(chosen, files):
        raise KbakeError(
            f"rocm={chosen}: neither include/hip/hip_runtime.h nor amdgcn/bitcode is there; "
            "name a folder such as /opt/rocm or /usr, or none"
        )
    return os.path.abspath(chosen)


def installed_rocm(files: Files) -> str:
    """The first of the usual folders that holds HIP's headers or a clang of ROCm's own."""
    for folder in _USUAL_FOLDERS:
        if has_headers(folder, files) or any(files.is_file(f"{folder}/{own}/bin/clang") for own in _OWN_LLVM):
            return folder
    return ""


def rocm_around(clang: str, files: Files) -> str:
    """The ROCm folder that this clang is part of, if it is part of one."""
    folder = re.sub(r"(/lib)?/llvm/bin/[^/]*$|.*", "", clang, count=1)
    return folder if folder and is_rocm(folder, files) else ""


def is_rocm(folder: str, files: Files) -> bool:
    return has_headers(folder, files) or bool(bitcode_folder([folder], files))


def has_headers(rocm: str, files: Files) -> bool:
    return bool(rocm) and files.is_file(f"{rocm}/include/hip/hip_runtime.h")


def hip_version(rocm: str, files: Files) -> str:
    """The headers' version, such as 6.4.43484; empty if the headers do not say."""
    path = f"{rocm}/include/hip/hip_version.h"
    text = files.read(path, MAX_INPUT_BYTES) if files.is_file(path) else b""
    parts = re.findall(rb"^#define HIP_VERSION_(?:MAJOR|MINOR|PATCH)\s+(\d+)", text, re.MULTILINE)
    return b".".join(parts).decode()


def fitting_clangs(rocm: str, majors: range, files: Files) -> Iterator[str]:
    """The paths of the compilers that this ROCm's device libraries were built with."""
    yield from (f"{rocm}/{own}/bin/clang" for own in _OWN_LLVM)
    for major in majors:
        if bitcode_folder([_debian_resources(rocm, major)], files):
            yield f"{rocm}/lib/llvm-{major}/bin/clang"


def library_folders(rocm: str, resource_dir: str, majors: range, files: Files) -> list[str]:
    """Where to look for device libraries, best first, for a clang that can read the bitcode of those LLVM versions."""
    own = [name for each in _OWN_LLVM for name in files.names(f"{rocm}/{each}/lib/clang")] if rocm else []
    is_too_new = any(name.isdigit() and int(name) > max(majors) for name in own)
    if not rocm or is_too_new:
        return [resource_dir]
    return [rocm, resource_dir, *(_debian_resources(rocm, major) for major in majors)]


def bitcode_folder(bases: list[str], files: Files) -> str:
    """The first folder, at or below one of these, that holds the device libraries."""
    folders = [base + below for base in bases for below in ("", "/amdgcn/bitcode", "/lib/amdgcn/bitcode")]
    return next((os.path.abspath(each) for each in folders if files.is_file(f"{each}/ocml.bc")), "")


def _debian_resources(rocm: str, major: int) -> str:
    return f"{rocm}/lib/llvm-{major}/lib/clang/{major}"
