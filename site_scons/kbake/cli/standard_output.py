"""Tells a failure to write the command's output apart from every failure to read its input."""

import errno
import os
from contextlib import suppress
from typing import TextIO


class OutputError(Exception):
    """It is neither an `OSError` nor a `KbakeError`, so that no handler for a bad input catches it."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(
            f"cannot write to standard output: {cause.strerror or cause}; make room, or send the output elsewhere"
        )
        self.reader_left = isinstance(cause, BrokenPipeError)


class StandardOutput:
    """Stands in for `sys.stdout`, which is None in a program that was started with it closed."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if self._stream is None:
            raise OutputError(OSError(errno.EBADF, "it is closed"))
        try:
            return self._stream.write(text)
        except UnicodeEncodeError as error:
            return self.write(text.encode(error.encoding, "backslashreplace").decode(error.encoding))
        except OSError as error:
            raise _abandon(self._stream, error) from None

    def flush(self) -> None:
        if self._stream is not None:
            try:
                self._stream.flush()
            except OSError as error:
                raise _abandon(self._stream, error) from None

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


def _abandon(stream: TextIO, error: OSError) -> OutputError:
    """Sends what is still buffered nowhere, or Python would try to write it again as it exits, and fail again."""
    with suppress(OSError), open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())
    return OutputError(error)
