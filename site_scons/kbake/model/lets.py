"""What an expression depends on, and costs, once its `let` names are written out."""

from collections.abc import Iterable, Mapping

from kbake.model.errors import KbakeError, brief
from kbake.model.expression import Expression
from kbake.model.syntax import MAX_NODES, Node, operands

MAX_EXPANDED_DEPTH = 128


def reads(expressions: Iterable[Expression], lets: Mapping[str, Expression]) -> frozenset[str]:
    """The parameters, fields and `num_cu` behind the expressions. `instance.tile` counts as `instance`."""
    seen: set[str] = set()
    pending = [name for expression in expressions for name in expression.names]
    while pending:
        name = pending.pop()
        if name not in seen:
            seen.add(name)
            pending += lets[name].names if name in lets else ()
    return frozenset(name.partition(".")[0] for name in seen if name not in lets)


def check_cost(expression: Expression, lets: Mapping[str, Expression]) -> None:
    """Refuses a cycle of `let` names, and an expression that could run long or exhaust the stack."""
    pending: list[tuple[Node, int, tuple[str, ...]]] = [(expression.tree, 0, ())]
    for _ in range(MAX_NODES):
        node, depth, through = pending.pop()
        if depth > MAX_EXPANDED_DEPTH:
            break
        if node[0] == "name" and node[1] in lets:
            if node[1] in through:
                cycle = " -> ".join([*through[through.index(node[1]) :], node[1]])
                raise KbakeError(f"`let` names refer to each other ({cycle}); break the cycle")
            pending.append((lets[node[1]].tree, depth + 1, (*through, node[1])))
        pending += [(operand, depth + 1, through) for operand in operands(node)]
        if not pending:
            return
    raise KbakeError(
        f"{brief(expression.text)}, with its `let` names written out, has over {MAX_NODES} terms "
        f"or nests over {MAX_EXPANDED_DEPTH} deep; simplify it"
    )
