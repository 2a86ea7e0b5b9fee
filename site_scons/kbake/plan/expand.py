"""Expands a solver's defaults, its tuning and, on request, its whole parameter space into targets."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from math import prod

from kbake.declare.solver import Declaration
from kbake.declare.tables import Row
from kbake.model.arch import Arch
from kbake.model.errors import DeclarationError, KbakeError, Mistakes, brief
from kbake.model.expression import Expression, ExpressionError, Value
from kbake.model.solver import Config, Pattern
from kbake.model.tuning import Tuned
from kbake.plan.checks import broken_clause, finite_combinations, show
from kbake.plan.coverage import Coverage, assess
from kbake.plan.jobs import JobMaker
from kbake.plan.keys import expand_keys
from kbake.plan.plan import Plan, Target, Variant
from kbake.plan.rows import winning_rows
from kbake.plan.sources import Sources

MAX_TARGETS = 1_000_000


def expand(declaration: Declaration, arch: Arch, configs: str, sources: Sources, *, sound: bool) -> Plan:
    """A declaration that is not `sound` is expanded only to find its other mistakes."""
    solver, document = declaration.solver, declaration.document
    if "keys" in document.data:
        return expand_keys(declaration, arch, sources)
    mistakes = Mistakes()
    coverage, rows = Coverage("complete"), []
    with mistakes.at(document.place("default")):
        coverage = assess(solver, arch) if sound else coverage
    with mistakes.at():
        rows = winning_rows(solver, declaration.rows, arch)
    own_counts = {row.num_cu for row in rows if row.num_cu and row.arch.processor == arch.target.processor}
    counts = tuple(sorted(own_counts.union(arch.num_cu)))
    plan = Plan(solver, document.data.get("description", "").strip(), arch, coverage, counts)
    plan.warnings += declaration.warnings
    jobs = JobMaker(declaration, sources, plan)
    jobs.check_fixed_sources(mistakes)
    expansion = _Expansion(declaration, plan, jobs, mistakes)
    if coverage.state != "not_applicable":
        with mistakes.at(document.path):
            every_config = expansion.parameter_space(rows) if configs == "all" else ()
            expansion.add_defaults()
            expansion.add_rows(rows if configs != "defaults" else [])
            for config in every_config:
                expansion.add_for_known_problems(config, None, "config under configs=all")
    mistakes.check()
    if not plan.targets and coverage.state == "partial":
        plan.warnings.append(f"{document.path}: no kernel is built for {arch.target}; add a problems.csv")
    return plan


class _Expansion:
    def __init__(self, declaration: Declaration, plan: Plan, jobs: JobMaker, mistakes: Mistakes) -> None:
        self._declaration = declaration
        self._plan = plan
        self._solver = plan.solver
        self._jobs = jobs
        self._mistakes = mistakes
        self._seen: set[tuple[Config, Pattern, int | None]] = set()
        self._problems: dict[bool, list[dict[str, Value]]] = {}
        # None stands for all counts at once: the compiler never sees the count.
        self._counts: Sequence[int | None] = plan.counts if self._solver.compiles_num_cu else [None]

    def add_defaults(self) -> None:
        for rule in self._solver.defaults:
            self.add_for_known_problems(rule.config, rule.when, "default")

    def add_for_known_problems(self, config: Config, when: Expression | None, origin: str) -> None:
        for values in self._known_problems(config):
            for count in self._counts:
                self._add(config, values, count, origin, when)

    def parameter_space(self, rows: Sequence[Row]) -> Iterator[Config]:
        """Every config. An open parameter takes the values that the defaults and the arch's tuning give it."""
        solver = self._solver
        given = [config for config in (*(r.config for r in solver.defaults), *(r.config for r in rows)) if config]
        axes = [
            sorted({config[n] for config in given}) if param.is_open else param.values
            for n, param in enumerate(solver.params)
        ]
        size = prod(map(len, axes)) * max(1, len(self._known_problems((True,)))) * len(self._counts)
        if size > MAX_TARGETS:
            raise KbakeError(
                f"configs=all would weigh {size:,} targets, over the limit of {MAX_TARGETS:,}; "
                f"shorten the lists in `params`, or pass exclude={solver.name}"
            )
        return product(*axes)

    def add_rows(self, rows: Sequence[Row]) -> None:
        own = self._plan.arch.target.processor
        rivals: dict[tuple[str, Pattern], list[tuple[Tuned, Row]]] = {}
        tuned_rows = []
        for row in rows:
            donor = "" if row.arch.processor == own else row.arch.processor
            tuned_rows.append(Tuned(donor, row.num_cu, row.problem, row.config))
            rivals.setdefault((donor, row.problem), []).append((tuned_rows[-1], row))
        used: set[Tuned] = set()
        served: set[tuple[Pattern, int | None]] = set()
        for (donor, problem), group in rivals.items():
            for count in self._counts:
                if donor and (problem, count) in served:
                    continue
                for tuned, row in sorted(group, key=lambda each: each[0].distance(count)) if count else group:
                    verdict = self._add_row(row, count, bool(donor))
                    if verdict is not False:
                        used.add(tuned)
                    if verdict and not donor:
                        served.add((problem, count))
                    if verdict and count:
                        break  # at this count, selection never gets to the rows that are further off
        self._plan.rows = [tuned for tuned in tuned_rows if tuned in used]

    def _add_row(self, row: Row, count: int | None, borrowed: bool) -> bool | None:
        """Adds a row's targets, and tells whether it is valid for its problem."""
        solver = self._solver
        values = solver.known_fields(row.problem)
        scope = solver.scope(self._known(values, count), row.config)
        try:
            verdict = solver.applies.holds(scope) is not False and solver.is_valid(row.config, scope)
            if verdict is False:
                if not borrowed and (not count or row.num_cu == count):
                    clause = broken_clause(solver, row.config, scope) or brief(solver.applies.text)
                    self._plan.warnings.append(f"{row.path}:{row.line}: row left out: it breaks {clause}")
                return False
            compiled = solver.compiled_in(row.config)
            given = {name: value for name, value in values.items() if name in compiled}
            origin = f"row in tuning/{os.path.basename(row.path)}"
            rest = compiled.difference(values) if None in row.problem else None
            for more in finite_combinations(solver, rest) if rest else [{}]:
                self._add(row.config, given | more, count, origin, checked=not more)
        except ExpressionError as error:
            self._mistakes.add(f"{row.path}:{row.line}: {error}")
            return False
        return verdict

    def _known(self, values: Mapping[str, Value], count: int | None) -> dict[str, object]:
        known = {**self._plan.arch.values, **values}
        if count:
            known["num_cu"] = count
        return known

    def _known_problems(self, config: Config) -> list[dict[str, Value]]:
        """The settings of the compiled-in fields: all of the finite ones, and those on file of the open."""
        if bool(config) not in self._problems:
            solver, declaration = self._solver, self._declaration
            compiled = solver.compiled_in(config)
            opened = {n: f.name for n, f in enumerate(solver.problem) if f.is_open and f.name in compiled}
            on_file = [*declaration.problems, *(row.problem for row in declaration.rows)] if opened else [()]
            settings = sorted({tuple(pattern[n] for n in opened) for pattern in on_file})
            finite = list(finite_combinations(solver, compiled))
            self._check_size(len(settings) * len(finite))
            self._problems[bool(config)] = [
                {name: value for name, value in zip(opened.values(), each, strict=True) if value is not None} | more
                for each in settings
                for more in finite
            ]
        return self._problems[bool(config)]

    def _check_size(self, targets: int) -> None:
        if targets > MAX_TARGETS:
            raise KbakeError(f"over {MAX_TARGETS:,} targets on one arch; split the solver")

    def _add(
        self,
        config: Config,
        values: Mapping[str, Value],
        count: int | None,
        origin: str,
        when: Expression | None = None,
        *,
        checked: bool = False,
    ) -> None:
        """Adds a target, with each kernel that it might need, unless selection could never choose it.

        `checked` says that the config is known to suit a problem with these values.
        """
        solver, plan = self._solver, self._plan
        problem = tuple([values.get(field.name) for field in solver.problem])
        if (config, problem, count) in self._seen:
            return
        scope = solver.scope(self._known(values, count), config)
        target = Target(config, problem, (count,) if count else plan.counts, [], origin)
        try:
            if not checked and (
                solver.applies.holds(scope) is False
                or (when and when.holds(scope) is False)
                or solver.is_valid(config, scope) is False
            ):
                return
            for number, kernel in enumerate(solver.kernels):
                if kernel.when.holds(scope) is not False:
                    target.jobs.append(self._jobs.job_for(target, Variant(number, kernel.key(config, scope))))
        except ExpressionError as error:
            raise ExpressionError(f"{error}, for {show(solver.named(config) | dict(values))}") from None
        except DeclarationError as error:
            self._mistakes.add(str(error))
        self._seen.add((config, problem, count))
        plan.targets.append(target)
        self._check_size(len(plan.targets))
