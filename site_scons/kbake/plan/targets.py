"""Adds targets to a plan, each with the variants of its kernels that selection could ask for."""

from collections.abc import Mapping, Sequence

from kbake.model.errors import DeclarationError, KbakeError, Mistakes
from kbake.model.expression import Expression, ExpressionError, Scope, Unknown, Value, spell_values, values_of
from kbake.model.lets import reads
from kbake.model.solver import Config, Pattern
from kbake.model.syntax import Node
from kbake.plan.checks import show
from kbake.plan.conditions import Conditions
from kbake.plan.jobs import JobMaker
from kbake.plan.plan import Plan, Target, Variant
from kbake.plan.simplify import TRUE, all_of, residual

MAX_TARGETS = 1_000_000

_Key = tuple[Config, Pattern, int | None]


class TooManyVariants(Exception):
    """A kernel's `${...}` depend on a field that was not given, and have too many values to build them all."""


def check_size(count: int, what: str = "targets") -> None:
    if count > MAX_TARGETS:
        raise KbakeError(f"over {MAX_TARGETS:,} {what} on one arch; split the solver")


class TargetMaker:
    """There is one target for a config, its compiled-in values and a count, however many rows and rules ask for it."""

    def __init__(self, plan: Plan, conditions: Conditions, jobs: JobMaker, mistakes: Mistakes) -> None:
        self._plan = plan
        self._conditions = conditions
        self._jobs = jobs
        self._mistakes = mistakes
        self._field_names = [field.name for field in plan.solver.problem]
        read_by_when = reads((kernel.when for kernel in plan.solver.kernels), plan.solver.lets)
        self._when_reads_fields = not read_by_when.isdisjoint([*self._field_names, "num_cu"])
        self._finished: set[_Key] = set()
        self._unfinished: dict[_Key, tuple[Target, set[Variant]]] = {}
        """The targets to which a request for other problems could add variants."""
        self._failures: Mapping[Variant, str] = {}

    def leave_out(self, failures: Mapping[Variant, str]) -> None:
        """Rules out some variants.

        From now on, a target that needs one of these variants is not added, but warned of.
        """
        self._failures = failures

    def add(
        self, config: Config, fields: Mapping[str, Value], count: int | None, origin: str, where: Node, scope: Scope
    ) -> None:
        """Adds what a config needs for the problems that have these compiled-in fields and meet `where`.

        `scope` has the config, the count and these fields, and may have other fields. If this raises
        `TooManyVariants`, it has added nothing.
        """
        plan = self._plan
        problem = tuple(map(fields.get, self._field_names))
        key = (config, problem, count)
        if key in self._finished:
            return
        if self._when_reads_fields:  # a target also serves the problems that differ in the other fields
            scope = self._conditions.scope(config, fields, count)
        try:
            variants, is_all = self._variants(config, scope, where)
        except ExpressionError as error:
            raise ExpressionError(f"{error}, for {show(plan.solver.named(config) | dict(fields))}") from None
        if self._failures and (failed := next((each for each in variants if each in self._failures), None)):
            name = plan.name(Target(config, problem, (), [], origin), count or plan.counts[0])
            plan.warnings.append(f"{name}: candidate left out: it fails to compile: {self._failures[failed]}")
            return
        if key in self._unfinished:
            target, earlier = self._unfinished[key]
            variants = sorted(earlier.union(variants))
        else:
            target = Target(config, problem, (count,) if count else plan.counts, [], origin)
            plan.targets.append(target)
            check_size(len(plan.targets))
        if is_all:
            self._finished.add(key)
        else:
            self._unfinished[key] = (target, set(variants))
        try:
            jobs = [self._jobs.job_for(target, variant) for variant in variants]
        except DeclarationError as error:
            self._mistakes.add(str(error))
            return
        if not is_all:  # variants of one kernel that differ only in their entry point are one job
            jobs = [job for _, job in dict.fromkeys(zip((each.kernel for each in variants), jobs, strict=True))]
        target.jobs[:] = jobs

    def _variants(self, config: Config, scope: Scope, where: Node) -> tuple[list[Variant], bool]:
        """The variants in order, and whether they are all that the target could ever need."""
        variants: list[Variant] = []
        is_all = True
        for number, kernel in enumerate(self._plan.solver.kernels):
            holds = kernel.when.holds(scope)
            if holds is False:
                continue
            needed = TRUE if holds else residual(kernel.when, scope, is_test=True)
            placeholders = kernel.placeholders(config)
            values = values_of(placeholders, scope)
            if Unknown in map(type, values):
                is_all = False
                keys = self._keys(placeholders, scope, all_of([needed, where]))
                variants += [Variant(number, key) for key in keys]
                check_size(len(self._plan.variants) + len(keys), "variants of kernels")
            elif holds or self._may_run(needed, config, scope, where):
                variants.append(Variant(number, spell_values(placeholders, values)))
            else:
                is_all = False
        return variants, is_all

    def _may_run(self, needed: Node, config: Config, scope: Scope, where: Node) -> bool:
        """A caller can ask for a packaged config by name, so any problem that it is valid for counts too."""
        usable = self._conditions.usable(config, scope)
        return any(self._conditions.cases.is_possible(all_of([needed, each])) for each in (usable, where))

    def _keys(self, placeholders: Sequence[Expression], scope: Scope, where: Node) -> list[tuple[str, ...]]:
        """The keys that a kernel can have, where some of its `${...}` depend on unknown fields."""
        values = dict(enumerate(values_of(placeholders, scope)))
        unknown = [number for number, value in values.items() if isinstance(value, Unknown)]
        terms = tuple(residual(placeholders[number], scope, is_test=False) for number in unknown)
        combinations = self._conditions.cases.combinations(terms, where)
        if combinations is None:
            raise TooManyVariants
        filled = (values | dict(zip(unknown, each, strict=True)) for each in combinations)
        return sorted({spell_values(placeholders, list(each.values())) for each in filled})
