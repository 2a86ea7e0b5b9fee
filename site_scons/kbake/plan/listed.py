"""The solver and the targets of a list of kernels that a library has named."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from kbake.model.domain import Domain
from kbake.model.expression import Expression
from kbake.model.solver import Launch, Rule, Solver
from kbake.model.tuning import Tuned
from kbake.plan.plan import Plan, Target, Variant


def listed_solver(name: str, fields: tuple[str, ...]) -> Solver:
    """To selection, each kernel is a problem whose fields of text are compiled in."""
    always, zero = Expression("True"), Expression("0")
    launch = Launch(always, tuple(map(Expression, fields)), (), (), (), zero)
    problem = tuple(Domain(field, "str") for field in fields)
    return Solver(name, problem, (), {}, always, (), (Rule(always, ()),), zero, (launch,))


def with_parameters(solver: Solver, names: Sequence[str], configs: Collection[Sequence[str]]) -> Solver:
    """To selection, a kernel is still a problem. The parameters say which of the library's configs need it."""
    params = [Domain(name, "list", tuple(sorted({each[n] for each in configs}))) for n, name in enumerate(names)]
    launch = solver.kernels[0]._replace(tuned_variant=tuple(map(Expression, names)))
    return replace(solver, params=tuple(params), kernels=(launch,)) if configs else solver


def add_target(
    plan: Plan, job: int, problem: tuple[str, ...], config: tuple[str, str, str], counts: Collection[int], origin: str
) -> None:
    """The jobs must get their first targets in their own order. The config's second value is its origin."""
    plan.targets.append(target := Target(config, problem, tuple(sorted(counts)), [job], origin))
    plan.variants[Variant(0, (*problem, *config))] = plan.variants[variant := Variant(0, problem)] = (job, "")
    if job == len(plan.first_use):
        plan.first_use.append((target, variant))
    if config[1] == "tuned":
        plan.rows += [Tuned("", count, problem, config) for count in target.counts]


def grouped(configs: Collection[tuple[str, str, str]]) -> dict[str, dict[str, tuple[str, ...]]]:
    """The configs as a manifest lists them: by the library's solver or function, and by origin."""
    return {
        first: {origin: tuple(each[2] for each in some) for origin, some in groupby(own, itemgetter(1))}
        for first, own in groupby(sorted(configs), itemgetter(0))
    }
