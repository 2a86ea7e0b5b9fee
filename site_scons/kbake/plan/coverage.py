"""Whether every problem that a solver applies to has a kernel, and if not, why."""

from collections.abc import Iterator
from typing import NamedTuple

from kbake.model.arch import Arch
from kbake.model.errors import KbakeError, brief
from kbake.model.expression import ExpressionError, Scope, Unknown, evaluate, truth
from kbake.model.lets import reads
from kbake.model.solver import Solver
from kbake.model.syntax import Node, operands
from kbake.plan.checks import broken_clause, finite_combinations, show


class Coverage(NamedTuple):
    state: str
    reason: str | None = None


def assess(solver: Solver, arch: Arch) -> Coverage:
    """Raises where the solver applies to the arch but no default could ever serve it."""
    conditions = [solver.applies, *solver.valid, *(rule.when for rule in solver.defaults)]
    compiled = frozenset().union(*(solver.compiled_in(rule.config) for rule in solver.defaults))
    counts = [{"num_cu": count} for count in arch.num_cu] if solver.compiles_num_cu else [{}]
    applies = served = False
    reason = fault = None
    for values in finite_combinations(solver, reads(conditions, solver.lets)):
        for count in counts:
            known = arch.values | values | count
            if solver.applies.holds(Scope(solver.lets, known)) is False:
                continue
            applies = True
            verdicts = []
            for rule in solver.defaults:
                scope = solver.scope(known, rule.config)
                holds = rule.when.holds(scope)
                valid = holds is not False and solver.is_valid(rule.config, scope)
                verdicts.append(valid and holds)
            served = served or any(verdict is not False for verdict in verdicts)
            fault = fault or broken_clause(solver, rule.config, scope)
            if not any(verdicts) and not reason and (clause := _unsettled(solver, scope)):
                where = f" for {show(values | count)}" if values or count else ""
                reason = f"the last default is valid{where} only if {clause}, which `applies` does not ensure"
    if not applies:
        return Coverage("not_applicable", f"{brief(solver.applies.text)} is false on {arch.target}")
    if not served:
        raise KbakeError(
            f"no default can be valid on {arch.target}: the last breaks {fault}; "
            "add a rule for this arch, or leave the arch out in `applies`"
        )
    if fields := [field.name for field in solver.problem if field.is_open and field.name in compiled]:
        reason = f"compiled in: {', '.join(fields)}; only problems in problems.csv or the tuning have kernels"
    return Coverage("partial", reason) if reason else Coverage("complete")


def _unsettled(solver: Solver, scope: Scope) -> str | None:
    """A clause of the last default that is neither true nor, in the same words, part of `applies`."""
    settled = set(_conjuncts(_residual(solver.applies.tree, scope)))
    for clause in solver.clauses(solver.defaults[-1].config):
        if not clause.holds(scope) and not _implied(_residual(clause.tree, scope), settled):
            return brief(clause.text)
    return None


def _implied(node: Node, settled: set[Node]) -> bool:
    if node[0] == "const":
        return bool(node[1])
    if node in settled:
        return True
    parts = (_implied(operand, settled) for operand in node[1:])
    return all(parts) if node[0] == "and" else node[0] == "or" and any(parts)


def _conjuncts(node: Node) -> Iterator[Node]:
    if node[0] != "and":
        yield node
        return
    for operand in node[1:]:
        yield from _conjuncts(operand)


def _residual(node: Node, scope: Scope) -> Node:
    """What is left of an expression once its `let` names and known values are put in."""
    try:
        value = evaluate(node, scope)
    except (ArithmeticError, TypeError, ExpressionError):
        return node
    if type(value) is not Unknown:
        return ("const", value)
    if node[0] == "name":
        return _residual(scope.lets[node[1]].tree, scope) if node[1] in scope.lets else node
    if node[0] == "if" and (test := truth(evaluate(node[1], scope))) is not None:
        return _residual(node[2 if test else 3], scope)
    parts = [_residual(operand, scope) for operand in operands(node)]
    if node[0] in ("and", "or"):
        parts = [part for part in parts if part[0] != "const" or bool(part[1]) == (node[0] == "or")]
        if len(parts) == 1:
            return parts[0]
    return (node[0], *parts)
