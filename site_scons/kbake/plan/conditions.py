"""Works out for which problems a config can be used, as a test of the fields that are not known yet."""

from collections.abc import Collection, Iterable, Mapping

from kbake.model.arch import Arch
from kbake.model.expression import Expression, Scope, Value
from kbake.model.solver import Config, Solver
from kbake.model.syntax import Node
from kbake.plan.cases import Cases
from kbake.plan.launches import KnownObjects, Launches
from kbake.plan.simplify import FALSE, TRUE, all_of, conjuncts, negate, residual


class Conditions:
    """One solver on one arch. A count of None stands for every CU count."""

    def __init__(self, solver: Solver, arch: Arch, objects: KnownObjects) -> None:
        self.solver = solver
        self.arch = arch
        self.cases = Cases(solver.problem)
        self.launches = Launches(solver, arch, objects)

    def scope(self, config: Config, fields: Mapping[str, Value], count: int | None) -> Scope:
        scope = self.solver.scope(self.arch.values, config)
        scope.update(fields)
        if count:
            scope["num_cu"] = count
        return scope

    def usable(self, config: Config, scope: Scope, *more: Expression, for_row: bool = False) -> Node:
        """Where the solver applies, any further expressions hold, and the config is valid and can launch."""
        valid = self.valid(config, scope, *more)
        if valid is FALSE or (launches := self.launches.possible(config, scope, for_row=for_row)) == TRUE:
            return valid
        return all_of([valid, launches])

    def valid(self, config: Config, scope: Scope, *more: Expression) -> Node:
        """The same, whether or not it can launch."""
        return where_all_hold((self.solver.applies, *more, *self.solver.clauses(config)), scope)

    def usable_nearby(self, config: Config, fields: tuple[tuple[str, Value], ...], count: int | None) -> Node:
        """Works as `usable` does, but an expression that fails for a problem that is not the row's is no mistake."""
        scope, solver = self.scope(config, dict(fields), count), self.solver
        valid = [residual(each, scope, is_test=True) for each in (solver.applies, *solver.clauses(config))]
        return all_of([*valid, self.launches.possible(config, scope)])


def where_all_hold(expressions: Iterable[Expression], scope: Scope) -> Node:
    """Raises if an expression fails whatever the unknown fields are."""
    undecided = []
    for expression in expressions:
        holds = expression.holds(scope)
        if holds is None:
            undecided.append(residual(expression, scope, is_test=True))
        elif not holds:
            return FALSE
    return all_of(undecided) if undecided else TRUE


def unless(condition: Node, rivals: Collection[Node]) -> Node:
    """Where a condition holds and none of its rivals does. What they share with it needs no second look."""
    if not rivals:
        return condition
    given = set(conjuncts(condition))
    beaten = [all_of(test for test in conjuncts(rival) if test not in given) for rival in rivals]
    return all_of([*map(negate, beaten), condition])
