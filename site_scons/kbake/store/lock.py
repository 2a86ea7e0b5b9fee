"""Makes two builds in one tree take turns."""

import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kbake.store.atomic import WriteError

_NAME = "lock"


@contextmanager
def locked(folder: str, waiting: Callable[[], None]) -> Iterator[None]:
    """The kernel frees the lock however the process ends, and compilers do not inherit it."""
    path = os.path.join(folder, _NAME)
    try:
        os.makedirs(folder, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                raise
            waiting()
            fcntl.lockf(descriptor, fcntl.LOCK_EX)
        os.utime(descriptor)
    except OSError as error:
        raise WriteError(path, error) from None
    try:
        yield
    finally:
        os.close(descriptor)


def locked_since(folder: str) -> float | None:
    """When the build that is running in the folder began; None if there is none."""
    with suppress(OSError), open(os.path.join(folder, _NAME), "rb") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return os.fstat(file.fileno()).st_mtime
    return None
