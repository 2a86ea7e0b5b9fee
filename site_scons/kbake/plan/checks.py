"""Mistakes that only evaluation shows, on whichever arch."""

from collections.abc import Collection, Iterator
from itertools import product
from math import prod

from kbake.declare.solver import Declaration
from kbake.model.domain import spell
from kbake.model.errors import KbakeError, Mistakes, brief
from kbake.model.expression import Scope, Value
from kbake.model.lets import reads
from kbake.model.solver import Config, Solver

MAX_COMBINATIONS = 100_000


def finite_combinations(solver: Solver, names: Collection[str]) -> Iterator[dict[str, Value]]:
    """Every setting of the finite problem fields among `names`."""
    fields = [field for field in solver.problem if not field.is_open and field.name in names]
    if (count := prod(len(field.values) for field in fields)) > MAX_COMBINATIONS:
        raise KbakeError(
            f"{', '.join(field.name for field in fields)} have {count:,} combinations, over the limit of "
            f"{MAX_COMBINATIONS:,}; declare some as `int` or `str`, and list the problems in problems.csv"
        )
    for values in product(*(field.values for field in fields)):
        yield {field.name: value for field, value in zip(fields, values, strict=True)}


def broken_clause(solver: Solver, config: Config, scope: Scope) -> str | None:
    """The first `valid` clause that certainly fails, quoted."""
    return next((brief(each.text) for each in solver.clauses(config) if each.holds(scope) is False), None)


def show(values: dict[str, Value]) -> str:
    return ", ".join(f"{name}={spell(value)[:60]}" for name, value in values.items())


def check_declaration(declaration: Declaration, mistakes: Mistakes) -> None:
    solver, document = declaration.solver, declaration.document
    for n, rule in enumerate(solver.defaults):
        place = document.place("default", n) if len(solver.defaults) > 1 else document.place("default")
        with mistakes.at(place):
            faults = [
                broken_clause(solver, rule.config, scope)
                for values in finite_combinations(solver, reads(solver.valid, solver.lets))
                for scope in [solver.scope(values, rule.config)]
            ]
            if all(faults):
                raise KbakeError(
                    f"the default ({show(solver.named(rule.config))}) can never be valid: "
                    f"it breaks {faults[0]}; change one of them"
                )
    if not solver.valid:
        return
    faults_of: dict[Config, str | None] = {}
    for row in declaration.rows:
        if row.config not in faults_of:
            try:
                faults_of[row.config] = broken_clause(solver, row.config, solver.scope({}, row.config))
            except KbakeError as error:
                faults_of[row.config] = str(error)
        if fault := faults_of[row.config]:
            mistakes.add(
                f"{row.path}:{row.line}: {show(solver.named(row.config))} is outside the parameter space: "
                f"it breaks {fault}; correct or remove the row"
            )
