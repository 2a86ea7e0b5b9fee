"""Lets the process end while a request that it has given up on is still running."""

import atexit
import ctypes
from contextlib import suppress


def skip_native_exit_handlers() -> None:
    """Makes the process end, with its own status, as soon as Python has shut down.

    Python stops a daemon thread only when that thread next needs the interpreter. Until then it may be inside a native
    library such as OpenSSL, whose exit handler would free what the thread uses, and so crash a build that succeeded.
    """
    atexit.register(_put_exit_first)


def _put_exit_first() -> None:
    """The C library calls the newest handler first, and gives it the exit status. Its open files are written first."""
    libc = ctypes.CDLL(None)
    with suppress(AttributeError):  # only glibc has on_exit
        libc.on_exit(libc._exit, None)
        libc.on_exit(libc.fcloseall, None)
