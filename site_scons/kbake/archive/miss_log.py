"""The file in which selection notes the problems that have no tuning row. docs/tuning.md has its format."""

import fcntl
import io
import json
import os
import stat
import time
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from kbake.model.expression import Value

VARIABLE = "KBAKE_MISS_LOG"
MAX_BYTES = 1 << 20
LINE_START = b'{"package":'
_LOCK_TRIES, _LOCK_PAUSE_SECONDS = 1000, 0.001


class Miss(NamedTuple):
    package: str
    solver: str
    arch: str
    num_cu: int | None
    origin: str
    """One of "default", "nearest" and "none"."""
    problem: Mapping[str, Value]


def chosen_log() -> str | None:
    """The file that the environment names, by a path that holds after a change of the working folder."""
    path = os.environ.get(VARIABLE)
    if path and not os.path.isabs(path):
        with suppress(OSError):  # the folder has been deleted
            return os.path.join(os.getcwd(), path)
    return path


def is_log(content: bytes) -> bool:
    """A full disk can have cut the first lines so short that they hold only a part of `LINE_START`."""
    for line in io.BytesIO(content):
        if line.startswith(LINE_START):
            break
        if line == b"\n" or not LINE_START.startswith(line.removesuffix(b"\n")):
            return False
    return True


def note_miss(path: str, miss: Mapping[str, object]) -> None:
    """Its first key must be `package`. A log that cannot be written is a warning, since the program can go on."""
    line = json.dumps(miss, ensure_ascii=False, separators=(",", ":")).encode(errors="replace") + b"\n"
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK, 0o666)
        try:
            _add_line(descriptor, line)
        finally:
            os.close(descriptor)
    except OSError as error:
        warnings.warn(f"{VARIABLE}: {path}: {error.strerror or error}; nothing is noted", RuntimeWarning, stacklevel=1)


def _add_line(descriptor: int, line: bytes) -> None:
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("this is not a regular file")
    if status.st_size + len(line) > MAX_BYTES or not _lock(descriptor):
        return
    try:
        content = os.pread(descriptor, MAX_BYTES, 0)
        if not is_log(content):
            raise OSError("this file is not a miss log")
        if content.startswith(line) or b"\n" + line in content:
            return
        if content and not content.endswith(b"\n"):  # a full disk cut the last line short
            line = b"\n" + line
        if len(content) + len(line) <= MAX_BYTES:
            os.write(descriptor, line)
    finally:
        # Closing would not release the lock if another thread had forked meanwhile.
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def _lock(descriptor: int) -> bool:
    """Gives up after about a second, so that a process that is stopped with the lock does not stop the others."""
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_LOCK_PAUSE_SECONDS)
        else:
            return True
    return False
