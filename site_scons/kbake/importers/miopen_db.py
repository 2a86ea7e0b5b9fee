"""The rows of MIOpen's perf and find DBs."""

import os
import re
import sqlite3
from collections.abc import Iterator
from typing import Any

from kbake.importers.draft import Device, Tally
from kbake.importers.miopen_names import FIELDS, MALFORMED_KEY, Problem, is_problem, parse_key
from kbake.importers.source import open_source
from kbake.model.errors import KbakeError, brief

MAX_TEXT_BYTES = 256 << 20
PERF, FIND = "perf DB", "find DB"

_TIME = r"(-?[0-9]{1,20}\.?[0-9]{0,20}(?:e[-+]?[0-9]{1,2})?)"
_FIND_ITEM = re.compile(rf"(?:miopenConvolution\w+:([^,]+),|([^:]+):){_TIME},[0-9]+,.+")

Entry = tuple[int, Problem, Any, Any]
"""A line or row id, a problem, a solver, and its params (perf DB) or its time (find DB)."""


class Database:
    """Rows that cannot be read are in the tally; the others are in `entries`."""

    def __init__(self, path: str, device: Device) -> None:
        self.device = device
        self.is_users = bool(re.search(r"\.u(db|pdb|fdb)\b", os.path.basename(path)))
        self.tally = Tally(path, PERF, device)
        with open_source(path) as source:
            self.unit = "row" if source.is_database else "line"
            if source.is_database:
                with source.database() as connection:
                    self.entries = list(self._rows(connection))
            else:
                self.entries = list(self._items(source.text(MAX_TEXT_BYTES)))

    def leave_out(self, reason: str, number: int) -> None:
        self.tally.leave_out(reason, self.unit, number)

    def _rows(self, connection: sqlite3.Connection) -> Iterator[Entry]:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not tables >= {"config", "perf_db"}:
            cause = "a kernel DB goes to `kbake import keys`" if "kern_db" in tables else "it lacks config or perf_db"
            raise KbakeError(f"{self.tally.path}: this is no perf DB; {cause}")
        columns = {row[1] for row in connection.execute("PRAGMA table_info(config)")}
        if missing := [name for name in FIELDS if name not in columns]:
            raise KbakeError(f"{self.tally.path}: this is no convolution perf DB: `config` lacks {brief(missing)}")
        configs = connection.execute(f"SELECT id, {', '.join(FIELDS)} FROM config")
        problems = {row[0]: row[1:] if is_problem(row[1:]) else None for row in configs}
        rows = connection.execute("SELECT id, config, solver, params FROM perf_db ORDER BY id")
        for number, config, solver, params in rows:
            if problem := problems.get(config):
                yield number, problem, solver, params
            else:
                self.leave_out(MALFORMED_KEY if config in problems else "its problem is not in `config`", number)

    def _items(self, text: str) -> Iterator[Entry]:
        path = self.tally.path
        if re.search("[=,]miopenConvolution", text):
            self.tally.kind = FIND
        lines = re.split("\r\n?|\n", text)
        has_keys = False
        for number, line in enumerate(lines, 1):
            if not (line := line.strip()):
                continue
            key, _, items = line.partition("=")
            problem = parse_key(key.rstrip())
            has_keys = has_keys or problem != MALFORMED_KEY
            for item in [item.strip() for item in items.split(";") if item] or [""]:
                if isinstance(problem, str):
                    self.leave_out(problem, number)
                elif self.tally.kind == PERF:
                    solver, _, params = item.partition(":")
                    yield number, problem, solver, params
                elif not (match := _FIND_ITEM.fullmatch(item)):
                    self.leave_out("it is no solver with a time and a workspace", number)
                elif float(match[3]) <= 0:
                    self.leave_out("its time is not above zero", number)
                else:
                    yield number, problem, match[1] or match[2], match[3]
        if not has_keys:
            raise KbakeError(
                f"{path}: this is no convolution perf DB or find DB: no line starts with a key; "
                f"the first is {brief(text.strip()[:200].splitlines()[:1])[1:-1]}"
            )
        # Params that are cut short look like any others: only the line's end shows that they are whole.
        if lines[-1].strip():
            raise KbakeError(
                f"{path}:{len(lines)}: the file is cut short inside this line; "
                "get it again or, if the line is whole, end it with a newline"
            )
