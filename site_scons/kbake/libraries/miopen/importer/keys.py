"""The keys of MIOpen's kernel DBs, from the DBs themselves or from its logs."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kbake.importers.input_file import InputFile, open_input
from kbake.importers.result import RowCounts
from kbake.libraries.miopen.kdb import reader as kdb_reader
from kbake.model.errors import KbakeError
from kbake.model.target import PROCESSORS

MAX_LINE_BYTES = 1 << 20

_MARK = re.compile(rb"(?:Loading|Successfully loaded|Unable to load|Saving) binary for: ")
# Exactly one space follows `args:`; a second belongs to the key. Blanks after the processor never do.
_KEY = re.compile(r'"?([^\s";]+)"? ?; ?args: ?(.*-mcpu=\w+(?=\s*$)|.*)\s*')


class ListedKey(NamedTuple):
    """One line of a key list. Only a kernel DB gives the hash and the size."""

    kernel_name: str
    kernel_args: str
    kernel_hash: str | None = None
    uncompressed_size: int | None = None

    def as_line(self) -> str:
        return json.dumps({name: value for name, value in self._asdict().items() if value is not None}) + "\n"


def read_keys(paths: Sequence[str]) -> tuple[str, list[RowCounts]]:
    """Gives sorted JSON lines, one for each distinct key. A row of a DB, which has a hash, beats a line of a log."""
    keys: dict[tuple[str, str], ListedKey] = {}
    files = []
    for path in paths:
        with open_input(path) as file:
            counts = RowCounts(path, "kernel DB" if file.is_database else "log")
            for key in _rows(file) if file.is_database else _logged(file, counts):
                identity = (key.kernel_name, key.kernel_args)
                if identity not in keys or keys[identity].kernel_hash is None:
                    keys[identity] = key
                counts.imported += 1
        files.append(counts)
    return "".join(keys[identity].as_line() for identity in sorted(keys)), files


def is_log_or_database(path: str) -> bool:
    if not os.path.getsize(path):
        return False
    with open_input(path) as file:
        return file.is_database or any(map(_MARK.search, _lines(file)))


def _rows(file: InputFile) -> Iterator[ListedKey]:
    path = file.database_path()
    try:
        yield from (ListedKey(row.name, row.args, row.md5, row.size) for row in kdb_reader.rows(path))
    except KbakeError as error:
        raise KbakeError(str(error).replace(path, file.path, 1)) from None


def _logged(file: InputFile, counts: RowCounts) -> Iterator[ListedKey]:
    seen = set()
    for number, line in enumerate(_lines(file), 1):
        if not (mark := _MARK.search(line)):  # the program's own output may be any bytes
            continue
        match = _KEY.fullmatch(line[mark.end() :].rstrip(b"\r\n").decode(errors="replace"))
        if not match or "\N{REPLACEMENT CHARACTER}" in match[0] or len(line) >= MAX_LINE_BYTES:
            counts.leave_out("it is no name followed by args", number)
        elif not line.endswith((b"\n", b"\r")) and match[2].rpartition(" -mcpu=")[2] not in PROCESSORS:
            counts.leave_out("the log ends inside it", number)
        else:
            # Until 2021, the name was logged without its suffix.
            key = ListedKey(match[1] if match[1].endswith((".o", ".obj")) else f"{match[1]}.o", match[2])
            if key not in seen:
                seen.add(key)
                yield key
    if not seen and not counts.left_out:
        raise KbakeError(
            f"{file.path}: this is no kernel DB, and no line has `Loading binary for:`; "
            "run the program with MIOPEN_LOG_LEVEL=6, and save its standard error as UTF-8"
        )


def _lines(file: InputFile) -> Iterator[bytes]:
    """A log may be of any size. Of a line that is too long, the start is kept."""
    rest = b""
    for chunk in file.chunks():
        *lines, rest = (rest + chunk).splitlines(keepends=True)
        yield from lines
        if len(rest) > MAX_LINE_BYTES:
            rest = rest[:MAX_LINE_BYTES] + rest[-1:]
    yield rest
