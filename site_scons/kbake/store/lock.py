"""Makes two builds in one tree take turns."""

import errno
import fcntl
import os
from collections.abc import Callable

from kbake.store.atomic import WriteError


def lock_until_exit(folder: str, waiting: Callable[[], None]) -> None:
    """The kernel frees the lock however the process ends, and compilers do not inherit it."""
    path = os.path.join(folder, "lock")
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
    except OSError as error:
        raise WriteError(path, error) from None
