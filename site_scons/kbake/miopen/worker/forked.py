"""Runs a function in a copy of this process, so that nothing which it leaves in MIOpen's memory affects the next."""

import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable
from typing import TypeVar, cast

T = TypeVar("T")


def in_copy(function: Callable[[], T]) -> T:
    """If the copy fails or crashes, this process ends in the same way."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            with open(writing, "wb") as pipe:
                pickle.dump(function(), pipe)
        except BaseException as error:
            fail(error)
        os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        result = pipe.read()
    if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) < 0:
        signal.raise_signal(-status)
    if status:
        os._exit(abs(status))
    return cast(T, pickle.loads(result))


def fail(error: BaseException) -> None:
    """Ends the process at once, with the cause as the last line that it prints."""
    print(error if isinstance(error, SystemExit) else traceback.format_exc(), file=sys.stderr, flush=True)
    os._exit(1)
