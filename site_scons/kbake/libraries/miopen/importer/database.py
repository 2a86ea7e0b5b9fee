"""The rows of MIOpen's perf and find DBs."""

import os
import re
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from kbake.importers.input_file import open_input
from kbake.importers.result import RowCounts
from kbake.libraries.miopen.importer.problem_key import CONFIG_COLUMNS, ProblemKey, from_config_row, parse_key
from kbake.model.errors import KbakeError, brief

MAX_TEXT_BYTES = 256 << 20
PERF, FIND = "perf DB", "find DB"

_MALFORMED_KEY = "its key is malformed"
_MALFORMED_ITEM = "it is no solver with a time and a workspace"
_NO_TIME = "its time is not above zero"
_TIME = r"(?P<time>-?[0-9]{1,20}\.?[0-9]{0,20}(?:e[-+]?[0-9]{1,2})?)"
_FIND_ITEM = re.compile(rf"(?:miopenConvolution\w+:(?P<legacy_solver>[^,]+),|(?P<solver>[^:]+):){_TIME},[0-9]+,.+")


class DatabaseRow(NamedTuple):
    """What a DB holds for one problem and one solver."""

    number: int
    """The row's line, or its id in SQLite."""
    key: ProblemKey
    solver: str
    value: str
    """The params in a perf DB, and the milliseconds in a find DB."""


class MiopenDatabase:
    """A perf DB or a find DB, in any of their forms. Rows that cannot be read are in `counts`, the others in `rows`."""

    reasons_that_keep_the_key = (_MALFORMED_ITEM, _NO_TIME)

    def __init__(self, path: str) -> None:
        self.is_users = bool(re.search(r"\.u(db|pdb|fdb)\b", os.path.basename(path)))
        self.counts = RowCounts(path, PERF)
        self.keys_without_rows: list[tuple[ProblemKey, int]] = []
        """The problems of the rows that are left out for those reasons, each with its line."""
        with open_input(path) as file:
            if file.is_database:
                self.counts.unit = "row"
                with file.database() as connection:
                    self.rows = list(self._read_sqlite(connection))
            else:
                self.rows = list(self._read_text(file.text(MAX_TEXT_BYTES)))

    def _read_sqlite(self, connection: sqlite3.Connection) -> Iterator[DatabaseRow]:
        path = self.counts.path
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not tables >= {"config", "perf_db"}:
            cause = "a kernel DB goes to `kbake import keys`" if "kern_db" in tables else "it lacks config or perf_db"
            raise KbakeError(f"{path}: this is no perf DB; {cause}")
        columns = {name for _, name, *_ in connection.execute("PRAGMA table_info(config)")}
        if missing := [name for name in CONFIG_COLUMNS if name not in columns]:
            raise KbakeError(f"{path}: this is no convolution perf DB: `config` lacks {brief(missing)}")
        configs = connection.execute(f"SELECT id, {', '.join(CONFIG_COLUMNS)} FROM config")
        keys = {number: from_config_row(values) for number, *values in configs}
        rows = connection.execute(
            "SELECT CAST(ifnull(id, 0) AS INTEGER), config, solver, params FROM perf_db ORDER BY id"
        )
        for number, config, solver, params in rows:
            if key := keys.get(config):
                yield DatabaseRow(number, key, _text(solver), _text(params))
            else:
                self.counts.leave_out(_MALFORMED_KEY if config in keys else "its problem is not in `config`", number)

    def _read_text(self, text: str) -> Iterator[DatabaseRow]:
        counts = self.counts
        if re.search("[=,]miopenConvolution", text):
            counts.kind = FIND
        lines = re.split("\r\n?|\n", text)
        has_keys = False
        for number, line in enumerate(lines, 1):
            if not (line := line.strip()):
                continue
            spelling, _, items = line.partition("=")
            key = parse_key(spelling.rstrip())
            has_keys = has_keys or bool(key)
            for item in [item.strip() for item in items.split(";") if item] or [""]:
                if not key:
                    counts.leave_out(_MALFORMED_KEY, number)
                elif counts.kind == PERF:
                    solver, _, params = item.partition(":")
                    yield DatabaseRow(number, key, solver, params)
                elif not (match := _FIND_ITEM.fullmatch(item)):
                    counts.leave_out(_MALFORMED_ITEM, number)
                    self.keys_without_rows.append((key, number))
                elif float(match["time"]) <= 0:
                    counts.leave_out(_NO_TIME, number)
                    self.keys_without_rows.append((key, number))
                else:
                    yield DatabaseRow(number, key, match["legacy_solver"] or match["solver"], match["time"])
        if not has_keys:
            raise KbakeError(
                f"{counts.path}: this is no convolution perf DB or find DB: no line starts with a key; "
                f"the first is {brief(text.strip()[:200].splitlines()[:1])[1:-1]}"
            )
        # Params that are cut short look like any others: only the line's end shows that they are whole.
        if lines[-1].strip():
            raise KbakeError(
                f"{counts.path}:{len(lines)}: the file is cut short inside this line; "
                "get it again or, if the line is whole, end it with a newline"
            )


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
