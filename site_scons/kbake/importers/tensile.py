"""Tensile's library logic, as one draft for each problem type."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from kbake.importers.destination import Destination
from kbake.importers.draft import INSTANCES, Device, Draft, Haul
from kbake.importers.tensile_logic import Entry, Instance, Logic
from kbake.model.domain import type_plain
from kbake.model.errors import KbakeError
from kbake.model.expression import Expression, Scope
from kbake.model.target import TargetId

FIELDS = ("m", "n", "batch", "k")
MAX_RULES = 1000

_DISTANCES = ("Euclidean", "Manhattan", "Ratio")
_APU_RANK = {False: 0, None: 1, True: 2}

# What a solution asserts of the sizes: its column, the value up to which that asserts nothing, and the test.
_ASSERTIONS = [
    ("AssertFree0ElementMultiple", 1, "m % {} == 0"),
    ("AssertFree1ElementMultiple", 1, "n % {} == 0"),
    ("AssertSummationElementMultiple", 1, "k % {} == 0"),
    *(
        (f"AssertSize{name}_{index}", 0, f"{field} {test}")
        for name, test in (("Equal", "== {}"), ("GreaterThan", "> {}"), ("LessThan", "< {}"), ("Multiple", "% {} == 0"))
        for index, field in enumerate(FIELDS)
    ),
]
_LOAD_WIDTHS = {"TLUA": ("GlobalLoadVectorWidthA", 1, "m >= {}"), "TLUB": ("GlobalLoadVectorWidthB", 1, "n >= {}")}


def read_tensile(paths: Sequence[str], arch: TargetId | None, num_cu: int | None, destination: Destination) -> Haul:
    logics = [Logic(path, arch, num_cu) for each in paths for path in _logic_files(each)]
    haul = Haul(tallies=[logic.tally for logic in logics])
    groups: dict[str, list[Logic]] = {}
    # The first row for a size wins, so the files stand as Tensile tries them on a discrete GPU.
    for logic in sorted(logics, key=lambda x: (x.is_fallback, _APU_RANK[x.is_apu], x.distance != "Equality")):
        groups.setdefault(logic.solver, []).append(logic)
        if logic.is_apu and logic.device and not logic.device.num_cu:
            haul.notes.append(f"{logic.path} is for APUs, which only a CU count tells apart; import it with --num-cu")
    for name, group in groups.items():
        solver = _Solver(name, group, haul.notes, destination.declared(name))
        if solver.draft.rows or "default" in solver.draft.declaration:
            haul.drafts[name] = solver.draft
    return haul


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


class _Solver:
    def __init__(self, name: str, logics: Sequence[Logic], notes: list[str], declared: dict[str, Any] | None) -> None:
        instances = {instance.name: instance.cells for logic in logics for instance in logic.instances}
        problem, params = dict.fromkeys(FIELDS, "int"), {"instance": {"table": INSTANCES}}
        self.draft = Draft({"description": f"Tensile's {name}.", "problem": problem, "params": params}, instances)
        self._taken: set[tuple[Device | None, tuple[int, ...]]] = set()
        declaration = self.draft.declaration

        widths = [each for key, each in _LOAD_WIDTHS.items() if logics[0].says(key)]
        self._clauses: dict[str, tuple[int, Expression]] = {}
        for column, idle, test in (*_ASSERTIONS, *widths):
            if any(_number(cells, column) > idle for cells in instances.values()):
                cell = f"instance.{column}"
                self._clauses[column] = (idle, Expression(f"{cell} in ['', -1, 0] or {test.format(cell)}"))
        if self._clauses:
            declaration["valid"] = [clause.text for _, clause in self._clauses.values()]
        if any(_number(cells, "_WorkspaceSizePerElemC") > 0 for cells in instances.values()):
            cell = "instance._WorkspaceSizePerElemC"
            declaration["workspace"] = f"0 if {cell} == '' else {cell} * m * n * batch"

        for logic in logics:
            if logic.device:
                self._add_rows(logic, logic.device)
        self._add_nearest([logic for logic in logics if logic.device and logic.distance != "Equality"], notes)
        self._add_default([logic for logic in logics if logic.is_fallback], declared)

    def _asserted(self, instance: Instance) -> list[str]:
        return [column for column, (idle, _) in self._clauses.items() if _number(instance.cells, column) > idle]

    def _serves(self, entry: Entry) -> bool:
        columns = self._asserted(entry.instance)
        cells = {f"instance.{column}": _number(entry.instance.cells, column) for column in columns}
        scope = Scope({}, dict(zip(FIELDS, entry.size, strict=True)) | cells)
        return all(self._clauses[column][1].holds(scope) for column in columns)

    def _winners(self, logic: Logic) -> Iterator[Entry]:
        """The entries that selection can return. The others go to the tally."""
        for entry in logic.entries:
            if not self._serves(entry):
                logic.tally.leave_out("its solution asserts other sizes", "row", entry.number)
            elif (logic.device, entry.size) in self._taken:
                logic.tally.leave_out("a faster row, or a file tried earlier, has its size", "row", entry.number)
            else:
                self._taken.add((logic.device, entry.size))
                yield entry

    def _add_rows(self, logic: Logic, device: Device) -> None:
        for entry in self._winners(logic):
            rows = self.draft.rows.setdefault(device, {})
            m, n, _, k = entry.size
            # Only Equality looks at the batch. Elsewhere the fastest row for M, N and K serves every batch.
            any_batch = logic.distance != "Equality" and (m, n, None, k) not in rows
            rows[(m, n, None, k) if any_batch else entry.size] = (entry.instance.name,)
            logic.tally.imported += 1

    def _add_nearest(self, logics: Sequence[Logic], notes: list[str]) -> None:
        if not logics:
            return
        distance = next((logic.distance for logic in logics if logic.distance in _DISTANCES), "Euclidean")
        self.draft.declaration["nearest"] = {"fields": ["m", "n", "k"], "distance": distance.lower()}
        for other in sorted({logic.distance for logic in logics} - {distance}):
            notes.append(f"{logics[0].solver}: the distance {distance.lower()} stands in for {other}")

    def _add_default(self, fallbacks: Sequence[Logic], declared: dict[str, Any] | None) -> None:
        """A rule for each size of the fallback logic, then its fastest solution of those that assert least."""
        entries = [entry for logic in fallbacks for entry in logic.entries if self._serves(entry)]
        untuned = [(logic, entry) for logic in fallbacks if not logic.device for entry in self._winners(logic)]
        if not entries:
            return
        last = min(entries, key=lambda entry: len(self._asserted(entry.instance))).instance
        ruled = [entry for _, entry in untuned if entry.instance != last][:MAX_RULES]
        rules = [
            {"when": "m == {} and n == {} and batch == {} and k == {}".format(*entry.size), **_rule(entry.instance)}
            for entry in ruled
        ]
        default = self.draft.declaration["default"] = [*rules, _rule(last)] if rules else _rule(last)["config"]
        sizes = {entry.size for entry in ruled}
        for logic, entry in untuned:
            if declared is not None and declared.get("default") != default:
                logic.tally.leave_out("it would be a default, and solver.yaml is already there", "row", entry.number)
            elif entry.instance != last and entry.size not in sizes:
                logic.tally.leave_out(f"it would be a default rule past the first {MAX_RULES:,}", "row", entry.number)
            else:
                logic.tally.imported += 1


def _rule(instance: Instance) -> dict[str, Any]:
    return {"config": {"instance": instance.name}}


def _number(cells: dict[str, str], column: str) -> int:
    value = type_plain(cells.get(column, ""))
    return value if type(value) is int else 0
