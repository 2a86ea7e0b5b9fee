"""The request loop and the fork of a resident child, whose parent is `execute/resident.py`."""

import os
import pickle
import resource
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar, cast

T = TypeVar("T")


def serve(handle: Callable[[str], None]) -> NoReturn:
    """Gives the function each line of standard input. Other code can neither read those nor write among the answers."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests, answers = open(os.dup(0), encoding="ascii"), os.dup(1)  # noqa: SIM115 - open until the process ends
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.register_at_fork(after_in_child=lambda: os.dup2(0, answers))  # or a stray fork would keep the parent waiting
    for line in requests:
        try:
            handle(line)
        except BaseException as error:
            fail(error)
        peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        os.write(answers, b"%d\n" % (peak * 1024))
    exit_now(0)


def try_in_fork(function: Callable[[], T]) -> tuple[int, T | None]:
    """The fork's exit status, and the function's result. Whatever else it changes ends with the fork."""
    reading, writing = os.pipe()
    _flush()
    with warnings.catch_warnings(action="ignore"):  # the idle threads of a library such as NumPy do no harm
        child = os.fork()
    if not child:
        try:
            with open(writing, "wb") as pipe:
                pickle.dump(function(), pipe)
        except BaseException as error:
            fail(error)
        exit_now(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        result = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status, None if status else pickle.loads(result)


def run_in_fork(function: Callable[[], T]) -> T:
    """If the fork fails or crashes, this process ends in the same way."""
    status, result = try_in_fork(function)
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    if status:
        exit_now(abs(status))
    return cast(T, result)


def fail(error: BaseException) -> NoReturn:
    """Ends the process, with the cause as the last line that it prints. A `SystemExit` gives only its words."""
    print(error if isinstance(error, SystemExit) else traceback.format_exc(), file=sys.stderr)
    exit_now(1)


def exit_now(status: int) -> NoReturn:
    """Skips Python's clearing up, in which a library's destructors would log, or report leaks."""
    try:
        _flush()
    finally:
        os._exit(status)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
