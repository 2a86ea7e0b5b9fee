"""Puts known values into an expression's tree, and works out the parts that then have no unknown left.

A part whose evaluation fails stays as it is, because selection may never reach it.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

from kbake.model.expression import Expression, Scope, Unknown
from kbake.model.operators import compute
from kbake.model.syntax import Constant, Name, Node, Operation

TRUE, FALSE = Constant(True), Constant(False)

LookUp = Callable[[Node, bool], Node]
"""Gives what is known of a node, or else the node itself. It is told whether only the node's truth matters."""


def simplify(node: Node, look_up: LookUp, is_test: bool) -> Node:
    """`is_test` says that only the truth of the result matters. A test that is decided becomes TRUE or FALSE."""
    if isinstance(node, Operation):
        parts = [simplify(operand, look_up, tested) for operand, tested in operands_in_context(node, is_test)]
        node = _fold(node.operator, parts, is_test)
    if not isinstance(node, Constant):
        node = look_up(node, is_test)
    return Constant(bool(node.value)) if is_test and isinstance(node, Constant) else node


def residual(expression: Expression, scope: Scope, *, is_test: bool) -> Node:
    """What is left of an expression once its `let` names and the scope's values are put in."""

    def look_up(node: Node, is_test: bool) -> Node:
        if not isinstance(node, Name):
            return node
        if node in scope.lets:
            return simplify(scope.lets[node].tree, look_up, is_test)
        value = scope[node]
        return node if isinstance(value, Unknown) else Constant(value)

    return simplify(expression.tree, look_up, is_test)


def operands_in_context(node: Operation, is_test: bool) -> Iterable[tuple[Node, bool]]:
    """Each operand, with whether only its truth matters."""
    if node.operator == "if":
        return zip(node.operands, (True, is_test, is_test), strict=True)
    return zip(node.operands, repeat(node.operator == "not" or (is_test and node.operator in ("and", "or"))))


def all_of(tests: Iterable[Node]) -> Node:
    return _join("and", tests)


def any_of(tests: Iterable[Node]) -> Node:
    return _join("or", tests)


def negate(test: Node) -> Node:
    return _fold("not", [test], True)


def equal(left: Node, right: Node) -> Node:
    return TRUE if left == right else _fold("==", [left, right], True)


def conjuncts(test: Node) -> tuple[Node, ...]:
    """The tests that must all hold for this one to."""
    return test.operands if isinstance(test, Operation) and test.operator == "and" else (test,)


def _join(operator: str, tests: Iterable[Node]) -> Node:
    decisive = operator == "or"
    parts: dict[Node, None] = {}
    for test in tests:
        if isinstance(test, Constant):
            if bool(test.value) is decisive:
                return Constant(decisive)
        elif isinstance(test, Operation) and test.operator == operator:
            parts.update(dict.fromkeys(test.operands))
        else:
            parts[test] = None
    if len(parts) > 1:
        return Operation(operator, tuple(parts))
    return next(iter(parts), FALSE if decisive else TRUE)


def _fold(operator: str, parts: Sequence[Node], is_test: bool) -> Node:
    """An operation on operands that are simplified already."""
    if operator in ("and", "or"):
        return _join(operator, parts) if is_test else _short_circuit(operator, parts)
    if operator == "if":
        test, then, otherwise = parts
        return (then if test.value else otherwise) if isinstance(test, Constant) else Operation("if", tuple(parts))
    values = [part.value for part in parts if isinstance(part, Constant)]
    if len(values) < len(parts):
        return _in_plainer_terms(Operation(operator, tuple(parts)))
    try:
        return Constant(compute(operator, values))
    except (ArithmeticError, TypeError):
        return Operation(operator, tuple(parts))


def _short_circuit(operator: str, parts: Sequence[Node]) -> Node:
    """An `and` or `or` whose value matters. Only its leading constants can be worked out."""
    for n, part in enumerate(parts[:-1]):
        if not isinstance(part, Constant):
            return Operation(operator, tuple(parts[n:]))
        if bool(part.value) is (operator == "or"):
            return part
    return parts[-1]


def _in_plainer_terms(node: Operation) -> Node:
    """`n & 15` becomes `n % 16`, and `min(m, n) > 0` becomes `m > 0 and n > 0`."""
    match node:
        case Operation("&", (dividend, Constant(int(mask)))) if mask > 0 and mask & (mask + 1) == 0:
            return Operation("%", (dividend, Constant(mask + 1)))
        case Operation(
            "<" | "<=" | ">" | ">=" as order, (Operation("min" | "max" as extreme, items), Constant() as bound)
        ):
            if len(items) > 1:
                tests = [_fold(order, [item, bound], True) for item in items]
                return all_of(tests) if (extreme == "min") == order.startswith(">") else any_of(tests)
    return node
