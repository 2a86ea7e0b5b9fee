"""MIOpen's perf and find DBs, as one draft for each solver."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from kbake.importers.destination import Destination
from kbake.importers.draft import Draft, TunedDevice
from kbake.importers.result import ImportResult, RowCounts
from kbake.importers.solver_yaml import ExistingSolver
from kbake.libraries.miopen.importer.database import FIND, DatabaseRow, MiopenDatabase
from kbake.libraries.miopen.importer.device import device_of
from kbake.libraries.miopen.importer.fields import Fields, needed_fields
from kbake.libraries.miopen.importer.problem_key import ProblemKey
from kbake.model.solver import Config
from kbake.model.target import TargetId

MAX_PARAMS = 1024
"""Characters; it also bounds the columns of an instance table."""

_SOLVER = re.compile(r"[A-Za-z_]\w{0,79}(<[\w, -]{1,38}>)?", re.ASCII)
_SPLIT_K = re.compile(r"(.*\S)\+(-?[0-9]{1,9})")
_REPEATED = "an earlier row has its solver and problem, output sizes aside"
_STRIDED = "its tensors are not packed, and its solver has no fields for strides"


class _FileRows(NamedTuple):
    """One solver's rows in one file."""

    device: TunedDevice
    counts: RowCounts
    rows: list[DatabaseRow]


def read_miopen(
    paths: Sequence[str], arch: TargetId | None, num_cu: int | None, destination: Destination
) -> ImportResult:
    devices = [device_of(path, arch, num_cu) for path in paths]
    databases = [MiopenDatabase(path) for path in paths]
    result = ImportResult(files=[database.counts for database in databases])
    by_folder: dict[str, list[_FileRows]] = defaultdict(list)
    # The first row for a problem wins, and in MIOpen a user's DB beats the system's.
    for database, device in sorted(zip(databases, devices, strict=True), key=lambda pair: not pair[0].is_users):
        database.counts.device = device
        for folder, rows in _split_by_folder(database).items():
            by_folder[folder].append(_FileRows(device, database.counts, rows))
    for folder, files in by_folder.items():
        solver = _MiopenSolver(files, destination.existing(folder))
        if solver.draft.rows:
            result.drafts[folder] = solver.draft
            result.notes += solver.notes
    return result


def _split_by_folder(database: MiopenDatabase) -> dict[str, list[DatabaseRow]]:
    folder_of = cache(_folder)
    found: dict[str, list[DatabaseRow]] = defaultdict(list)
    for row in database.rows:
        if not (folder := folder_of(row.solver)):
            database.counts.leave_out("its solver's name is malformed", row.number)
        elif row.key.in_cast or row.key.fil_cast or row.key.out_cast:
            database.counts.leave_out("its key has cast types, which the perf DB's fields cannot hold", row.number)
        else:
            found[folder].append(row)
    return found


class _MiopenSolver:
    """Makes one solver's draft from its rows in all of the files."""

    def __init__(self, files: Sequence[_FileRows], existing: ExistingSolver | None) -> None:
        perf = [file for file in files if file.counts.kind != FIND]
        find = [file for file in files if file.counts.kind == FIND]
        name = files[0].rows[0].solver
        # A find DB only times the rows of a perf DB, but it is all there is of a solver without params.
        needed = needed_fields(_keys_by_device(perf or find))
        self._fields = Fields(existing.problem if existing else needed)
        self._config = cache(_config)
        self.draft = draft = Draft(f"MIOpen's {name}.", self._fields.types)
        for file in perf:
            self._add_configs(file)
        self._settle_split_k(is_declared=bool(existing and "split_k" in existing.params))
        # Untuned, MIOpen passes these no config.
        draft.compiler_chooses = bool(draft.instances) and name.startswith("ConvMlirIgemm")
        has_params = bool(draft.instances or (existing and existing.params))
        for file in find:
            self._add_times(file, has_params=has_params)
        self.notes = []
        if existing and (absent := [field for field in needed if field not in existing.problem]):
            self.notes.append(
                f"{existing.path} lacks the problem fields {', '.join(absent)}, so rows that need them are left out; "
                "to keep those rows, import all of the solver's files into another --output"
            )

    def _held(self, file: _FileRows) -> Iterator[DatabaseRow]:
        for row in file.rows:
            if self._fields.can_hold_strides(row.key):
                yield row
            else:
                file.counts.leave_out(_STRIDED, row.number)

    def _add_configs(self, file: _FileRows) -> None:
        draft, fields = self.draft, self._fields
        rows = draft.rows.get(file.device, {})
        for row in self._held(file):
            problem = fields.pattern(row.key)
            if not (config := self._config(row.value)):
                file.counts.leave_out("its params are missing or malformed", row.number)
            elif problem in rows or (fields.extra and fields.perf_pattern(row.key) in rows):
                file.counts.leave_out(_REPEATED, row.number)
            else:
                rows[problem] = config
                if (instance := str(config[0])) not in draft.instances:
                    draft.instances[instance] = _cells(instance)
                file.counts.imported += 1
        if rows:
            draft.rows[file.device] = rows

    def _settle_split_k(self, *, is_declared: bool) -> None:
        """Where only some of a solver's rows have a split_k, the others have MIOpen's default of 1."""
        tables = self.draft.rows.values()
        if is_declared or any(2 in map(len, rows.values()) for rows in tables):
            self.draft.has_split_k = True
            for rows in tables:
                rows.update({problem: (*config, 1) for problem, config in rows.items() if len(config) == 1})

    def _add_times(self, file: _FileRows, *, has_params: bool) -> None:
        draft, fields = self.draft, self._fields
        rows, times = draft.rows.get(file.device, {}), draft.times.setdefault(file.device, {})
        for row in self._held(file):
            problem = fields.pattern(row.key)
            if has_params and problem not in rows:
                problem = fields.perf_pattern(row.key)
            if has_params and problem not in rows:
                file.counts.leave_out("its solver has params, and no perf DB in this import gives them", row.number)
            elif problem in times:
                file.counts.leave_out(_REPEATED, row.number)
            else:
                times[problem] = row.value
                rows.setdefault(problem, ())
                file.counts.imported += 1
        if rows:
            draft.rows[file.device] = rows


def _keys_by_device(files: Sequence[_FileRows]) -> list[list[ProblemKey]]:
    keys: dict[TunedDevice, list[ProblemKey]] = defaultdict(list)
    for file in files:
        keys[file.device] += [row.key for row in file.rows]
    return list(keys.values())


def _folder(solver: str) -> str:
    """ConvOclBwdWrW2<16> goes to ConvOclBwdWrW2_16. Empty for what is no solver's name."""
    return re.sub("[<, ]+", "_", solver.rstrip(">")) if _SOLVER.fullmatch(solver) else ""


def _config(params: str) -> Config:
    """An instance's name and, if it has one, its split_k. Empty for what a table could not hold."""
    if len(params) > MAX_PARAMS:
        return ()
    params = params.strip()
    if not params or params.startswith("#") or not params.isprintable():
        return ()
    match = _SPLIT_K.fullmatch(params)
    return (match[1], int(match[2])) if match else (params,)


def _cells(name: str) -> dict[str, str]:
    """The comma-separated fields: of a Composable Kernel instance, those in its angle brackets."""
    inner = name.partition("<")[2].rpartition(">")[0] or re.sub(r"\[[0-9]+\]$", "", name)
    return {f"p{n}": cell.strip() for n, cell in enumerate(inner.split(","))}
