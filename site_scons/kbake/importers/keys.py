"""The keys of MIOpen's kernel DBs, from the DBs themselves or from its logs."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from kbake.export import kdb_reader
from kbake.importers.draft import Tally
from kbake.importers.source import Source, open_source
from kbake.model.errors import KbakeError
from kbake.model.target import PROCESSORS

MAX_LINE_BYTES = 1 << 20

_FIELDS = ("kernel_name", "kernel_args", "kernel_hash", "uncompressed_size")
_MARK = re.compile(rb"(?:Loading|Successfully loaded|Unable to load|Saving) binary for: ")
# Exactly one space follows `args:`; a second belongs to the key. Blanks after the processor never do.
_KEY = re.compile(r'"?([^\s";]+)"? ?; ?args: ?(.*-mcpu=\w+(?=\s*$)|.*)\s*')

Row = tuple[Any, ...]


def read_keys(paths: Sequence[str]) -> tuple[str, list[Tally]]:
    """Sorted JSON lines, one for each distinct key. A row of a DB, which has a hash, beats a line of a log."""
    keys: dict[Row, Row] = {}
    tallies = []
    for path in paths:
        with open_source(path) as source:
            tally = Tally(path, "kernel DB" if source.is_database else "log", None)
            for row in _rows(source) if source.is_database else _logged(source, tally):
                keys[row[:2]] = max(keys.get(row[:2], ()), row, key=len)
                tally.imported += 1
        tallies.append(tally)
    return "".join(json.dumps(dict(zip(_FIELDS, keys[key], strict=False))) + "\n" for key in sorted(keys)), tallies


def _rows(source: Source) -> Iterator[Row]:
    path = source.database_path()
    try:
        yield from ((row.name, row.args, row.md5, row.size) for row in kdb_reader.rows(path))
    except KbakeError as error:
        raise KbakeError(str(error).replace(path, source.path, 1)) from None


def _logged(source: Source, tally: Tally) -> Iterator[Row]:
    seen = set()
    for number, line in enumerate(_lines(source), 1):
        if not (mark := _MARK.search(line)):  # the program's own output may be any bytes
            continue
        match = _KEY.fullmatch(line[mark.end() :].rstrip(b"\r\n").decode(errors="replace"))
        if not match or "\N{REPLACEMENT CHARACTER}" in match[0] or len(line) >= MAX_LINE_BYTES:
            tally.leave_out("it is no name followed by args", "line", number)
        elif not line.endswith((b"\n", b"\r")) and match[2].rpartition(" -mcpu=")[2] not in PROCESSORS:
            tally.leave_out("the log ends inside it", "line", number)
        else:
            # Until 2021, the name was logged without its suffix.
            key = (match[1] if match[1].endswith((".o", ".obj")) else f"{match[1]}.o", match[2])
            if key not in seen:
                seen.add(key)
                yield key
    if not seen and not tally.left_out:
        raise KbakeError(
            f"{source.path}: this is no kernel DB, and no line has `Loading binary for:`; "
            "run the program with MIOPEN_LOG_LEVEL=6, and save its standard error as UTF-8"
        )


def _lines(source: Source) -> Iterator[bytes]:
    """A log may be of any size. Of a line that is too long, the start is kept."""
    rest = b""
    for chunk in source.chunks():
        *lines, rest = (rest + chunk).splitlines(keepends=True)
        yield from lines
        if len(rest) > MAX_LINE_BYTES:
            rest = rest[:MAX_LINE_BYTES] + rest[-1:]
    yield rest
