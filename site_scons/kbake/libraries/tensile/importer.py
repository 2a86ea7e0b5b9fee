"""The library logic of Tensile or hipBLASLt, as one draft for each problem type."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from kbake.importers.destination import Destination
from kbake.importers.draft import DefaultRule, Draft, TunedDevice
from kbake.importers.result import ImportResult
from kbake.importers.solver_yaml import ExistingSolver
from kbake.libraries.tensile.logic import GemmSize, Instance, Logic, SizeRow
from kbake.libraries.tensile.logic_file import WITHOUT_SIZES
from kbake.libraries.tensile.workspace import unknown_workspaces, workspace_of
from kbake.model.errors import KbakeError
from kbake.model.expression import Expression, Scope
from kbake.model.nearest import Nearest
from kbake.model.target import TargetId

MAX_RULES = 1000

_DISTANCES = ("Euclidean", "Manhattan", "Ratio")
_APU_RANK = {False: 0, None: 1, True: 2}
_INT8X4 = "5"


class _Assertion(NamedTuple):
    """What a parameter of a solution demands of the sizes."""

    column: str
    neutral: int
    """Up to this value, it demands nothing."""
    test: str

    @property
    def clause(self) -> str:
        cell = f"instance.{self.column}"
        return f"{cell} in ['', -1, 0] or {self.test.format(cell)}"

    def binds(self, instance: Instance) -> bool:
        return instance.number(self.column) > self.neutral


_ASSERTIONS = (
    _Assertion("AssertFree0ElementMultiple", 1, "m % {} == 0"),
    _Assertion("AssertFree1ElementMultiple", 1, "n % {} == 0"),
    _Assertion("AssertSummationElementMultiple", 1, "k % {} == 0"),
    *(
        _Assertion(f"AssertSize{name}_{index}", 0, f"{field} {test}")
        for name, test in (("Equal", "== {}"), ("GreaterThan", "> {}"), ("LessThan", "< {}"), ("Multiple", "% {} == 0"))
        for index, field in enumerate(GemmSize._fields)
    ),
)


def read_tensile(
    paths: Sequence[str], arch: TargetId | None, num_cu: int | None, destination: Destination
) -> ImportResult:
    logics = [Logic(path, arch, num_cu) for each in paths for path in _logic_files(each)]
    result = ImportResult(files=[logic.counts for logic in logics])
    groups: dict[str, list[Logic]] = {}
    # The first row for a size wins, so the files stand as Tensile tries them on a discrete GPU.
    for logic in sorted(logics, key=lambda x: (x.is_fallback, _APU_RANK[x.is_apu], x.matching != "Equality")):
        groups.setdefault(logic.solver, []).append(logic)
        if logic.is_apu and logic.device and not logic.device.num_cu:
            result.notes.append(f"{logic.path} is for APUs, which only a CU count tells apart; import it with --num-cu")
        if logic.matching in WITHOUT_SIZES:
            result.notes.append(
                f"{logic.path} is {logic.matching} logic, which has solutions but no sizes; "
                "they are built where a default or a tuning row names them, or with configs=all"
            )
    for name, group in groups.items():
        draft = _TensileSolver(name, group, destination.existing(name), result.notes).draft
        only_lists_solutions = any(logic.instances and logic.matching in WITHOUT_SIZES for logic in group)
        if draft.rows or draft.default_rules or only_lists_solutions:
            result.drafts[name] = draft
    return result


def _logic_files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    found = [
        os.path.join(folder, name)
        for folder, _, names in os.walk(path)
        for name in names
        if name.lower().removesuffix(".bz2").endswith((".yaml", ".yml")) and not name.startswith(".")
    ]
    if not found:
        raise KbakeError(f"{path}: the folder holds no .yaml file; name Tensile's Logic folder")
    yield from sorted(found)


def _load_widths(logic: Logic) -> Iterator[_Assertion]:
    """A matrix that is loaded along M or N must be one load wide. Tensile and hipBLASLt name the width differently."""
    for matrix, field in (("A", "m"), ("B", "n")):
        if logic.is_set(f"TLU{matrix}") and logic.setting("DataType") != _INT8X4:
            for width in ("GlobalLoadVectorWidth", "GlobalReadVectorWidth"):
                yield _Assertion(width + matrix, 1, f"{field} >= {{}}")


def _is_grid(logic: Logic) -> bool:
    return logic.is_hipblaslt and logic.matching == "GridBased" and logic.device is not None


class _TensileSolver:
    """Makes one solver's draft from the files of its problem type, given in the order in which Tensile tries them."""

    def __init__(self, name: str, logics: Sequence[Logic], existing: ExistingSolver | None, notes: list[str]) -> None:
        instances = [instance for logic in logics for instance in logic.instances]
        self._taken: set[tuple[TunedDevice | None, GemmSize]] = set()
        self._clauses = {
            assertion: Expression(assertion.clause)
            for assertion in (*_ASSERTIONS, *_load_widths(logics[0]))
            if any(map(assertion.binds, instances))
        }
        self.draft = Draft(
            f"{'hipBLASLt' if logics[0].is_hipblaslt else 'Tensile'}'s {name}.",
            dict.fromkeys(GemmSize._fields, "int"),
            {instance.name: instance.cells for instance in instances},
            valid=[assertion.clause for assertion in self._clauses],
            workspace=workspace_of(logics),
        )
        if instances:
            self.draft.suggested_default = (self._least_demanding(instances).name,)
        notes += [f"{name}: `workspace` {doubt}" for doubt in unknown_workspaces(instances)]
        for logic in logics:
            self._add_rows(logic, self._valid_rows(logic))
        # A point of hipBLASLt's grid need not suit its own solution: it is there to be the nearest to other sizes.
        for logic in filter(_is_grid, logics):
            self._add_rows(logic, (row for row in logic.rows if not self._is_valid(row)))
        self._add_nearest(logics, notes)
        self._add_default([logic for logic in logics if logic.is_fallback], existing)

    def _assertions_of(self, instance: Instance) -> list[_Assertion]:
        return [assertion for assertion in self._clauses if assertion.binds(instance)]

    def _least_demanding(self, instances: Sequence[Instance]) -> Instance:
        return min(instances, key=lambda instance: len(self._assertions_of(instance)))

    def _is_valid(self, row: SizeRow) -> bool:
        assertions = self._assertions_of(row.instance)
        cells = {f"instance.{each.column}": row.instance.number(each.column) for each in assertions}
        scope = Scope({}, {**row.size._asdict(), **cells})
        return all(self._clauses[assertion].holds(scope) for assertion in assertions)

    def _valid_rows(self, logic: Logic) -> Iterator[SizeRow]:
        for row in logic.rows:
            if self._is_valid(row):
                yield row
            elif not _is_grid(logic):
                logic.counts.leave_out("its solution asserts other sizes", row.number)

    def _winners(self, logic: Logic, rows: Iterable[SizeRow]) -> Iterator[SizeRow]:
        """The first row for each size. The others are counted as left out."""
        for row in rows:
            if (logic.device, row.size) in self._taken:
                logic.counts.leave_out("a faster row, or a file tried earlier, has its size", row.number)
            else:
                self._taken.add((logic.device, row.size))
                yield row

    def _add_rows(self, logic: Logic, candidates: Iterable[SizeRow]) -> None:
        if not (device := logic.device):
            return
        for row in self._winners(logic, candidates):
            rows = self.draft.rows.setdefault(device, {})
            # Only Equality needs the batch to match. Elsewhere the fastest row for M, N and K serves every batch.
            any_batch = (row.size.m, row.size.n, None, row.size.k)
            is_exact = logic.matching == "Equality" or any_batch in rows
            rows[tuple(row.size) if is_exact else any_batch] = (row.instance.name,)
            logic.counts.imported += 1

    def _add_nearest(self, logics: Sequence[Logic], notes: list[str]) -> None:
        asked = [each.matching for each in logics if each.device and each.matching not in ("Equality", *WITHOUT_SIZES)]
        if not asked:
            return
        distance = next((each for each in asked if each in _DISTANCES), "Euclidean")
        self.draft.nearest = Nearest(("m", "n", "k"), distance.lower())
        for other in sorted(set(asked) - {distance}):
            notes.append(f"{logics[0].solver}: the distance {distance.lower()} stands in for {other}")

    def _add_default(self, fallbacks: Sequence[Logic], existing: ExistingSolver | None) -> None:
        """A rule for each size of the fallback logic, then its fastest solution of those that assert least."""
        candidates = [row.instance for logic in fallbacks for row in logic.rows if self._is_valid(row)]
        generic = [logic for logic in fallbacks if not logic.device]
        untuned = [(logic, row) for logic in generic for row in self._winners(logic, self._valid_rows(logic))]
        if not candidates:
            return
        last = self._least_demanding(candidates)
        ruled = [row for _, row in untuned if row.instance != last][:MAX_RULES]
        condition = "m == {} and n == {} and batch == {} and k == {}"
        rules = [DefaultRule(condition.format(*row.size), row.instance.name) for row in ruled]
        self.draft.default_rules = [*rules, DefaultRule("", last.name)]
        sizes = {row.size for row in ruled}
        is_lost = existing and not existing.has_default_of(self.draft)
        for logic, row in untuned:
            if is_lost:
                logic.counts.leave_out("it would be a default, and solver.yaml is already there", row.number)
            elif row.instance != last and row.size not in sizes:
                logic.counts.leave_out(f"it would be a default rule past the first {MAX_RULES:,}", row.number)
            else:
                logic.counts.imported += 1
