"""A file to import: plain or bzip2, text or SQLite. It is only ever read."""

import bz2
import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from kbake.model.errors import KbakeError
from kbake.model.files import decode_text, refuse_empty_or_lfs_pointer
from kbake.model.quantity import show_bytes

MAX_DATABASE_BYTES = 16 << 30
SQLITE_MAGIC = b"SQLite format 3\0"
_CHUNK = 1 << 20


class InputFile:
    """An input file. Its content, never its name, says what it is. It is read once, so a pipe will do."""

    def __init__(self, path: str, stack: ExitStack) -> None:
        self.path = path
        self._stack = stack
        file = stack.enter_context(open(path, "rb"))  # noqa: SIM115
        self._packed = file.peek(3).startswith(b"BZh")
        self._stream = stack.enter_context(bz2.BZ2File(file)) if self._packed else file
        self._head = self._read()
        refuse_empty_or_lfs_pointer(path, self._head)
        self.is_database = self._head.startswith(SQLITE_MAGIC)

    def chunks(self, limit: int | None = None) -> Iterator[bytes]:
        size = 0
        for chunk in chain([self._head], iter(self._read, b"")):
            size += len(chunk)
            if limit and size > limit:
                raise KbakeError(f"{self.path}: over the limit of {show_bytes(limit)}, unpacked; split the file")
            yield chunk

    def text(self, limit: int) -> str:
        remedy = "give a file that is plain or .bz2, and save text with the encoding UTF-8"
        return decode_text(self.path, b"".join(self.chunks(limit)), remedy)

    def database_path(self) -> str:
        """Where SQLite may open the database: the file itself, or a copy that lasts as long as this does."""
        log = f"{os.path.realpath(self.path)}-wal"
        logged = not self._packed and os.path.isfile(log)
        path = self.path
        # To replay a write-ahead log, SQLite writes beside it: hence the copy.
        if self._packed or logged or not os.path.isfile(path):
            path = os.path.join(self._stack.enter_context(tempfile.TemporaryDirectory()), "db")
            with open(path, "wb") as copy:
                copy.writelines(self.chunks(MAX_DATABASE_BYTES))
            if logged:
                shutil.copyfile(log, f"{path}-wal")
        # SQLite notices a missing page, but reads zeros for the rest of a cut one. 1 stands for 65,536.
        page = int.from_bytes(self._head[16:18], "big")
        if os.path.getsize(path) % (page if page > 1 else 1 << 16):
            raise self._damaged("it ends inside a page")
        return path

    @contextmanager
    def database(self) -> Iterator[sqlite3.Connection]:
        path = self.database_path()
        uri = Path(path).absolute().as_uri() + ("?immutable=1" if path == self.path else "")
        try:
            with closing(sqlite3.connect(uri, uri=True)) as connection:
                yield connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise self._damaged(str(error)[:200]) from None

    def _read(self) -> bytes:
        try:
            return self._stream.read(_CHUNK)
        except (EOFError, OSError) as error:
            raise self._damaged(error) from None

    def _damaged(self, cause: object) -> KbakeError:
        return KbakeError(f"{self.path}: the file is cut short or damaged ({cause}); get it again")


def parse_json(path: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise KbakeError(f"{path}: this is not whole JSON ({error}); get the file again") from None


def files_in(paths: Iterable[str], suffixes: tuple[str, ...]) -> Iterator[str]:
    """Each of the paths, and in place of a folder the files below it that have such a suffix."""
    for path in paths:
        found = (str(each) for each in sorted(Path(path).rglob("*")) if each.name.lower().endswith(suffixes))
        yield from found if os.path.isdir(path) else [path]


@contextmanager
def open_input(path: str) -> Iterator[InputFile]:
    with ExitStack() as stack:
        yield InputFile(path, stack)
