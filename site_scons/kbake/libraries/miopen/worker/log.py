"""Receives MIOpen's log, each line at the moment that it is written."""

import ctypes
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

from kbake.worker.child import fail

_LINE = re.compile(r"MIOpen\(\w+\)[^:]*: (\w+) \[(\w*)[^]]*\] (.*)")
_WRITE = ctypes.CFUNCTYPE(ctypes.c_ssize_t, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
_UNBUFFERED = 2


class LogLine(NamedTuple):
    level: str
    function: str
    text: str


class _StreamFunctions(ctypes.Structure):
    _fields_ = (("read", ctypes.c_void_p), ("write", _WRITE), ("seek", ctypes.c_void_p), ("close", ctypes.c_void_p))


class Log:
    """Replaces C's `stderr`. Make it before the C++ library is loaded, which keeps the stream that it finds."""

    def __init__(self) -> None:
        self.listener: Callable[[LogLine], None] = lambda line: None
        self._pending = b""
        self._functions = _StreamFunctions(write=_WRITE(self._write))
        libc = ctypes.CDLL(None)
        libc.fopencookie.restype = ctypes.c_void_p
        stream = ctypes.c_void_p(libc.fopencookie(None, b"w", self._functions))
        libc.setvbuf(stream, None, _UNBUFFERED, ctypes.c_size_t(0))
        ctypes.c_void_p.in_dll(libc, "stderr").value = stream.value

    def _write(self, cookie: int, data: int, size: int) -> int:
        try:
            *lines, self._pending = (self._pending + ctypes.string_at(data, size)).split(b"\n")
            for line in lines:
                if match := _LINE.search(text := line.decode(errors="replace")):
                    self.listener(LogLine(*match.groups()))
                elif text and not text.startswith("MIOpen Error"):  # such as the last words of a crash
                    print(text, file=sys.stderr)
        except BaseException as error:  # it cannot be raised through MIOpen
            fail(error)
        return size
