"""A stand-in for a job's folder, for jobs whose options may write files where the compiler runs.

It holds a symbolic link to each entry of the real folder, and so does each folder above it. Every relative path
therefore leads to the same file as before, while a new file stays in the job's scratch folder.
"""

import os
import re
from contextlib import suppress

from kbake.backends.compiler import MAX_OBJECT_BYTES, OBJECT
from kbake.model.errors import KbakeError

_INTERMEDIATES = (OBJECT, "kernel.o")


def make_private_folder(real: str, scratch: str, written: re.Pattern[str]) -> str:
    """Returns its path. Names that the job will write get no link, or it would write through them."""
    real = os.path.realpath(real)
    private = f"{scratch}/root{real}"
    os.makedirs(private)
    for name in os.listdir(real):
        if not written.fullmatch(name):
            os.symlink(f"{real}/{name}", f"{private}/{name}")
    folder = real
    while folder != "/":
        folder, below = os.path.split(folder)
        with suppress(PermissionError):  # a folder that may be entered but not listed
            for name in os.listdir(folder):
                if name != below:
                    os.symlink(os.path.join(folder, name), f"{scratch}/root{folder}/{name}")
    return private


def side_files(private: str) -> dict[str, bytes]:
    """What the job has written there, apart from its object."""
    paths = [f"{folder}/{name}" for folder, _, names in os.walk(private) for name in names]
    written = {os.path.relpath(path, private): path for path in sorted(paths) if not os.path.islink(path)}
    if (size := sum(map(os.path.getsize, written.values()))) > 2 * MAX_OBJECT_BYTES:
        raise KbakeError(f"its options write {size:,} bytes, over the limit of {2 * MAX_OBJECT_BYTES:,}; ask for less")
    files = {}
    for name, path in written.items():
        if name not in _INTERMEDIATES:
            with open(path, "rb") as file:
                files[name] = file.read()
    return files
