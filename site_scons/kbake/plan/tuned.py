"""Plans the tuning rows of one arch: which of them the index keeps, and what is built for each.

A row's rivals are the rows with the same problem cells that take its place wherever they serve the problem:

- the faster rows for the same arch, CU count and model;
- for a borrowed row, the arch's own;
- where the CU count is compiled in, all rows of its processor that selection prefers at that count, on every model.

A row is dropped if its rivals leave it no problem. Any other is kept, because `candidates` offers it.
"""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from kbake.declare.tables import Row
from kbake.model.errors import Mistakes, brief
from kbake.model.expression import ExpressionError, Scope, Value
from kbake.model.nearest import Nearest
from kbake.model.solver import Config, Pattern
from kbake.model.syntax import Constant, Name, Node
from kbake.model.target import TargetId
from kbake.model.tuning import Tuned, count_distance
from kbake.plan.checks import broken_clause, finite_combinations
from kbake.plan.conditions import Conditions, unless
from kbake.plan.coverage import LIMITS
from kbake.plan.plan import Plan
from kbake.plan.simplify import TRUE, all_of, any_of, equal, negate, residual, simplify
from kbake.plan.targets import TargetMaker, TooManyVariants


class _Reach(NamedTuple):
    """The problems for which selection could come to a row, were there no other."""

    usable: Node
    """Where the solver applies and the row's config is valid and can launch."""
    served: Node
    """Where, besides, the objects that are built for the row are the ones needed."""


_EVERYWHERE = _Reach(TRUE, TRUE)


class TunedRows:
    def __init__(
        self, plan: Plan, counts: Sequence[int | None], conditions: Conditions, targets: TargetMaker, mistakes: Mistakes
    ) -> None:
        self._plan = plan
        self._solver = plan.solver
        self._counts = counts
        self._conditions = conditions
        self._targets = targets
        self._mistakes = mistakes
        self._own = plan.arch.target.processor
        self._origin = cache(lambda path: f"row in tuning/{os.path.basename(path)}")
        self._usable_nearby = cache(conditions.usable_nearby)
        self._rows_of_problem: Counter[Pattern] = Counter()

    def add(self, rows: Sequence[Row]) -> list[Tuned]:
        """Takes the rows in order of precedence, adds their targets, and returns the rows that are kept."""
        groups: dict[tuple[str, Pattern], list[int]] = {}
        for number, row in enumerate(rows):
            groups.setdefault((row.arch.processor, row.problem), []).append(number)
        if self._solver.nearest:
            self._rows_of_problem.update(row.problem for row in rows)
        kept: set[int] = set()
        any_borrowed = any(processor != self._own for processor, _ in groups)
        served_by_own: dict[tuple[Pattern, int | None], list[Node]] = {}
        for (processor, problem), group in groups.items():
            for count in self._counts:
                is_own = processor == self._own
                own_rivals = [] if is_own else served_by_own.get((problem, count), [])
                served = self._add_group(rows, group, count, own_rivals, kept)
                if is_own and any_borrowed:
                    served_by_own[problem, count] = served
        return [
            Tuned("" if donor == self._own else donor, row.num_cu, row.problem, row.config, row.gpu)
            for row in map(rows.__getitem__, sorted(kept))
            for donor in [row.arch.processor]
        ]

    def _add_group(
        self, rows: Sequence[Row], group: list[int], count: int | None, own_rivals: list[Node], kept: set[int]
    ) -> list[Node]:
        """Plans one processor's rows for one problem, adds the numbers of those kept, and says where they serve."""
        if count and len(group) > 1:
            group = sorted(group, key=lambda number: count_distance(rows[number].num_cu, count))
        served: list[tuple[int | None, Node]] = []
        rivals_by_key: dict[tuple[TargetId | None, int | None, str], list[Node]] = {}
        for number in group:
            row = rows[number]
            if (key := (None if count else row.arch, row.num_cu, row.gpu)) not in rivals_by_key:
                rivals_by_key[key] = own_rivals + [where for at, where in served if count and at != row.num_cu]
            rivals = rivals_by_key[key]
            if TRUE in rivals:
                continue
            try:
                where = self._add_row(row, count, rivals)
            except ExpressionError as error:
                self._mistakes.add(f"{row.path}:{row.line}: {error}")
                continue
            if where is not None:
                kept.add(number)
                rivals.append(where)
                served.append((row.num_cu, where))
        return [where for _, where in served]

    def _add_row(self, row: Row, count: int | None, rivals: Collection[Node]) -> Node | None:
        """Adds a row's targets. Returns where it serves, or None if it is dropped."""
        cases, fields = self._conditions.cases, self._solver.known_fields(row.problem)
        scope = self._conditions.scope(row.config, fields, count)
        reach = self._reach(row, fields, count, scope)
        if not reach:
            if row.arch.processor == self._own:
                self._warn_if_left_out(row, fields, count)
            return None
        if rivals and not cases.is_possible(unless(reach.usable, rivals)):
            return None
        where = unless(reach.served, rivals)
        compiled = self._solver.compiled_in(row.config)
        given = {} if compiled.isdisjoint(fields) else {name: fields[name] for name in fields if name in compiled}
        try:
            if None in row.problem:
                for more in finite_combinations(self._solver, compiled.difference(fields)):
                    if cases.is_possible(narrowed := _narrow(where, more)):
                        scope = self._conditions.scope(row.config, given | more, count) if more else scope
                        self._targets.add(row.config, given | more, count, self._origin(row.path), narrowed, scope)
            elif cases.is_possible(where):
                self._targets.add(row.config, given, count, self._origin(row.path), where, scope)
        except TooManyVariants:
            empty = ", ".join(name for name in self._solver.open_compiled_in(row.config) if name not in fields)
            self._mistakes.add(
                f"{row.path}:{row.line}: {empty}: the cell is empty; fill it in: "
                f"the `${{...}}` that depend on it have too many values to build them all ({LIMITS})"
            )
        return reach.served

    def _reach(self, row: Row, fields: Mapping[str, Value], count: int | None, scope: Scope) -> _Reach | None:
        """The problems that a row serves.

        The result is None if the row is valid for no problem that it could be tried for.
        """
        conditions, nearest = self._conditions, self._solver.nearest
        usable = conditions.usable(row.config, scope, for_row=True)
        is_valid = conditions.cases.is_possible(usable)
        # Other problems change nothing for a valid row that has one set of objects and shares its cells with no other.
        if not nearest or (is_valid and None not in row.problem and self._rows_of_problem[row.problem] == 1):
            return _EVERYWHERE if usable is TRUE else _Reach(usable, usable) if is_valid else None
        return self._reach_as_nearest(row.config, fields, count, nearest, is_valid=is_valid)

    def _reach_as_nearest(
        self, config: Config, fields: Mapping[str, Value], count: int | None, nearest: Nearest, *, is_valid: bool
    ) -> _Reach | None:
        """Under `nearest`, a row is tried for any values of the fields that the distance is measured in."""
        solver, conditions = self._solver, self._conditions
        fixed = {name: value for name, value in fields.items() if name not in nearest.fields}
        usable = self._usable_nearby(config, tuple(fixed.items()), count)
        compiled = {name: value for name, value in fields.items() if name in solver.compiled_in(config)}
        if compiled.keys().isdisjoint(nearest.fields):
            return _Reach(usable, usable) if conditions.cases.is_possible(usable) else None
        if not is_valid:
            return None  # its objects would be compiled for the very values that break it
        asked, built = conditions.scope(config, fixed, count), conditions.scope(config, fixed | compiled, count)
        return _Reach(usable, all_of([self._same_objects(config, asked, built), usable]))

    def _warn_if_left_out(self, row: Row, fields: Mapping[str, Value], count: int | None) -> None:
        """Warns of a row that is invalid at this count.

        One for any count is reported once, if it is invalid at all.
        """
        if count and row.num_cu != count:
            scopes = ((each, self._conditions.scope(row.config, fields, each)) for each in self._counts[1:])
            others = (self._reach(row, fields, each, scope) for each, scope in scopes)
            if row.num_cu or count != self._counts[0] or any(others):
                return
        solver, scope = self._solver, self._conditions.scope(row.config, fields, count)
        if solver.applies.holds(scope) is False:
            clause: str | None = brief(solver.applies.text)
        else:
            clause = broken_clause(solver, row.config, scope)
        if clause:
            cause = f"it breaks {clause}"
        elif self._conditions.cases.is_possible(self._conditions.valid(row.config, scope)):
            cause = f"it cannot launch: {self._conditions.launches.fault(row.config, scope)}"
        else:
            cause = "no problem that it stands for meets both `applies` and `valid`"
        self._plan.warnings.append(f"{row.path}:{row.line}: row left out: {cause}")

    def _same_objects(self, config: Config, asked: Scope, built: Scope) -> Node:
        """Where each kernel that the asked problem needs is also needed by the built one, with the same key."""
        tests = []
        for kernel in self._solver.kernels:
            same = [
                equal(residual(each, asked, is_test=False), residual(each, built, is_test=False))
                for each in kernel.placeholders(config)
            ]
            needed, is_built = (residual(kernel.when, scope, is_test=True) for scope in (asked, built))
            tests.append(any_of([negate(needed), all_of([is_built, *same])]))
        return all_of(tests)


def _narrow(condition: Node, fields: Mapping[str, Value]) -> Node:
    """A condition with more fields known."""

    def look_up(node: Node, is_test: bool) -> Node:
        return Constant(fields[node]) if isinstance(node, Name) and node in fields else node

    return simplify(condition, look_up, True)
