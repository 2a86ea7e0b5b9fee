"""MIOpen's perf and find DBs, as one draft for each solver."""

import re
from collections.abc import Sequence

from kbake.importers.destination import Destination
from kbake.importers.draft import INSTANCES, Draft, Haul
from kbake.importers.miopen_db import FIND, Database
from kbake.importers.miopen_names import FIELDS, device_of
from kbake.model.solver import Config
from kbake.model.target import TargetId

MAX_PARAMS = 1024
"""Characters; it also bounds the columns of an instance table."""

_SOLVER = re.compile(r"[A-Za-z_]\w{0,79}(<[\w, -]{1,38}>)?", re.ASCII)
_SPLIT_K = re.compile(r"(.*\S)\+(-?[0-9]{1,9})")
_BAD_SOLVER = "its solver's name is malformed"
_REPEATED = "an earlier row has its solver and problem, output sizes aside"


def read_miopen(paths: Sequence[str], arch: TargetId | None, num_cu: int | None, destination: Destination) -> Haul:
    databases = [Database(path, device_of(path, arch, num_cu)) for path in paths]
    solvers = _Solvers(destination)
    # The first row for a problem wins, and in MIOpen a user's DB beats the system's.
    ranked = sorted(databases, key=lambda database: not database.is_users)
    for database in ranked:
        if database.tally.kind != FIND:
            solvers.add_configs(database)
    solvers.settle_split_k()
    for database in ranked:
        if database.tally.kind == FIND:
            solvers.add_times(database)
    return Haul(solvers.drafts, [database.tally for database in databases])


class _Solvers:
    def __init__(self, destination: Destination) -> None:
        self.drafts: dict[str, Draft] = {}
        self._destination = destination
        self._folders: dict[object, str] = {}
        self._configs: dict[object, Config] = {}
        self._declared_params: dict[str, list[str]] = {}

    def add_configs(self, database: Database) -> None:
        for number, problem, solver, params in database.entries:
            if not (folder := self._folder(solver)):
                database.leave_out(_BAD_SOLVER, number)
                continue
            if params not in self._configs:
                self._configs[params] = _config(params)
            if not (config := self._configs[params]):
                database.leave_out("its params are missing or malformed", number)
                continue
            draft = self.drafts.get(folder) or self._start(folder, solver, tunable=True)
            rows = draft.rows.setdefault(database.device, {})
            if problem in rows:
                database.leave_out(_REPEATED, number)
                continue
            rows[problem] = config
            if (name := str(config[0])) not in draft.instances:
                draft.instances[name] = _cells(name)
            database.tally.imported += 1

    def settle_split_k(self) -> None:
        """Where only some of a solver's rows have a split_k, the others have MIOpen's default of 1."""
        for folder, draft in self.drafts.items():
            tables = draft.rows.values()
            if "split_k" in self._declared_params[folder] or any(2 in map(len, rows.values()) for rows in tables):
                draft.declaration["params"]["split_k"] = "int"
                for rows in tables:
                    rows.update({problem: (*config, 1)[:2] for problem, config in rows.items()})

    def add_times(self, database: Database) -> None:
        """A find DB holds no params: it times a perf DB's rows, and is all there is of other solvers."""
        device = database.device
        for number, problem, solver, time in database.entries:
            if not (folder := self._folder(solver)):
                database.leave_out(_BAD_SOLVER, number)
                continue
            draft = self.drafts.get(folder)
            tunable = bool(draft.instances if draft else self._declared_params[folder])
            if tunable and not (draft and problem in draft.rows.get(device, ())):
                database.leave_out("its solver has params, and no perf DB in this import gives them", number)
                continue
            draft = draft or self._start(folder, solver, tunable=False)
            times = draft.times.setdefault(device, {})
            if problem in times:
                database.leave_out(_REPEATED, number)
                continue
            times[problem] = time
            draft.rows.setdefault(device, {}).setdefault(problem, ())
            database.tally.imported += 1

    def _folder(self, solver: object) -> str:
        """ConvOclBwdWrW2<16> goes to ConvOclBwdWrW2_16. Empty for what is no solver's name."""
        if solver not in self._folders:
            self._folders[solver] = ""
            if isinstance(solver, str) and _SOLVER.fullmatch(solver):
                folder = self._folders[solver] = re.sub("[<, ]+", "_", solver.rstrip(">"))
                self._declared_params[folder] = list((self._destination.declared(folder) or {}).get("params", ()))
        return self._folders[solver]

    def _start(self, folder: str, solver: str, *, tunable: bool) -> Draft:
        draft = self.drafts[folder] = Draft({"description": f"MIOpen's {solver}.", "problem": FIELDS})
        if tunable:
            draft.declaration["params"] = {"instance": {"table": INSTANCES}}
            if solver.startswith("ConvMlirIgemm"):  # untuned, MIOpen passes these no config
                draft.declaration["default"] = "compiler"
        return draft


def _config(params: object) -> Config:
    """An instance's name and, if it has one, its split_k. Empty for what a table could not hold."""
    if not isinstance(params, str) or len(params) > MAX_PARAMS:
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
