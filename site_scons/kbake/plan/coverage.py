"""Whether every problem that a solver applies to has a kernel, and if not, why."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from kbake.model.errors import KbakeError, brief
from kbake.model.expression import Value
from kbake.model.lets import MAX_MODULUS, reads
from kbake.model.solver import Rule, Solver
from kbake.model.syntax import Node
from kbake.plan.cases import MAX_VARIANTS
from kbake.plan.checks import broken_clause, finite_combinations, show
from kbake.plan.conditions import Conditions, unless, where_all_hold
from kbake.plan.simplify import FALSE, TRUE, all_of

LIMITS = f"the limits are {MAX_VARIANTS} combinations, and remainders of a division by up to {MAX_MODULUS}"


class Coverage(NamedTuple):
    state: str
    """"complete", "partial" or "not_applicable"."""
    reason: str | None = None


def is_applicable(conditions: Conditions, counts: Sequence[int | None]) -> bool:
    """Whether `applies` can hold. Raises where it can at a count of the profile, and no default could ever serve."""
    solver, arch = conditions.solver, conditions.arch
    applies = needs_default = False
    fault = launch_fault = None
    for fields, count in _settings(solver, counts):
        scopes = [conditions.scope(rule.config, fields, count) for rule in solver.defaults]
        if solver.applies.holds(scopes[-1]) is False:
            continue
        for rule, scope in zip(solver.defaults, scopes, strict=True):
            if rule.when.holds(scope) is not False and solver.is_valid(rule.config, scope) is not False:
                if conditions.cases.is_possible(conditions.launches.possible(rule.config, scope)):
                    return True
                launch_fault = launch_fault or conditions.launches.fault(rule.config, scope)
        applies = True
        if count is None or count in arch.num_cu:
            needs_default = True
            fault = fault or broken_clause(solver, solver.defaults[-1].config, scopes[-1])
    if needs_default and launch_fault:
        raise KbakeError(
            f"no default can launch on {arch.target}: {launch_fault}; "
            "correct the launch, add a rule for this arch, or leave the arch out in `applies`"
        )
    if needs_default:
        raise KbakeError(
            f"no default can be valid on {arch.target}: the last breaks {fault}; "
            "add a rule for this arch, or leave the arch out in `applies`"
        )
    return applies


def not_applicable(conditions: Conditions) -> Coverage:
    return Coverage("not_applicable", f"{brief(conditions.solver.applies.text)} is false on {conditions.arch.target}")


def assess(conditions: Conditions, counts: Sequence[int | None], only_on_file: Collection[Rule]) -> Coverage:
    """The coverage of an applicable solver. `only_on_file` are the rules that have no objects for other problems."""
    solver = conditions.solver
    rules = [rule for rule in solver.defaults if rule not in only_on_file]
    for fields, count in _settings(solver, counts):
        applies = where_all_hold([solver.applies], conditions.scope(solver.defaults[-1].config, fields, count))
        if applies is FALSE:
            continue
        served: list[Node] = []
        for rule in rules:
            scope = conditions.scope(rule.config, fields, count)
            valid = where_all_hold([rule.when, *solver.clauses(rule.config)], scope)
            served.append(
                valid if valid is FALSE else all_of([valid, conditions.launches.possible(rule.config, scope)])
            )
            if served[-1] == TRUE:
                break
        if conditions.cases.is_possible(unless(applies, served)):
            if only_on_file:
                return Coverage("partial", _compiled_in(solver))
            return Coverage("partial", _may_be_invalid(conditions, fields, count, applies))
    return Coverage("complete")


def _settings(solver: Solver, counts: Sequence[int | None]) -> Iterator[tuple[dict[str, Value], int | None]]:
    """Each setting of the finite fields that decide between the defaults, at each count."""
    tests = [solver.applies, *solver.valid, *(rule.when for rule in solver.defaults)]
    return ((fields, count) for fields in finite_combinations(solver, reads(tests, solver.lets)) for count in counts)


def _compiled_in(solver: Solver) -> str:
    config = solver.defaults[-1].config
    consequence = "only problems in problems.csv or the tuning have kernels"
    if listed := solver.must_be_listed(config):
        return f"compiled in: {', '.join(listed)}; {consequence}"
    fields = ", ".join(solver.open_compiled_in(config))
    return f"compiled in: {fields}, with too many values to build them all ({LIMITS}); {consequence}"


def _may_be_invalid(conditions: Conditions, fields: dict[str, Value], count: int | None, applies: Node) -> str:
    """Names a clause or a limit that the last default can break where the solver applies."""
    config = conditions.solver.defaults[-1].config
    scope, clauses = conditions.scope(config, fields, count), conditions.solver.clauses(config)
    broken = (
        each for each in clauses if conditions.cases.is_possible(unless(applies, [where_all_hold([each], scope)]))
    )
    setting = fields | {"num_cu": count} if count else fields
    where = f" for {show(setting)}" if setting else ""
    clause = next(broken, None)
    if not clause and (not clauses or conditions.launches.possible(config, scope) != TRUE):
        fault = conditions.launches.fault(config, scope)
        return f"the last default cannot launch{where} for some problems that `applies` lets through: {fault}"
    text = brief((clause or clauses[-1]).text)
    return f"the last default is valid{where} only if {text}, which `applies` does not ensure"
