"""What an expression depends on, and costs, once its `let` names are written out."""

from collections.abc import Iterable, Mapping

from kbake.model.errors import KbakeError, brief
from kbake.model.expression import Expression
from kbake.model.operators import TESTS
from kbake.model.syntax import MAX_NODES, Constant, Name, Node, Operation, operands

MAX_EXPANDED_DEPTH = 128
MAX_MODULUS = 16
"""The remainders of a division by up to this count as few values."""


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


def passed_on(expressions: Iterable[Expression], lets: Mapping[str, Expression]) -> frozenset[str]:
    """The names that can give the expressions many values: those read other than through a test or a remainder."""
    names: set[str] = set()
    pending = [expression.tree for expression in expressions]
    while pending:
        match node := pending.pop():
            case Name() if node not in names:
                names.add(str(node))
                pending += [lets[node].tree] if node in lets else []
            case Operation("if", (_, then, otherwise)):
                pending += [then, otherwise]
            case Operation("%", (dividend, Constant(int(modulus)))):
                pending += [] if 0 < modulus <= MAX_MODULUS else [dividend]
            case Operation("%", (_, modulus_node)):
                pending.append(modulus_node)  # whether it is small is known only with the config
            case Operation("&", (_, Constant(int(mask)))) if 0 < mask < MAX_MODULUS and mask & (mask + 1) == 0:
                pass
            case Operation(operator, parts) if operator not in TESTS:
                pending += parts
    return frozenset(names.difference(lets))


def check_cost(expression: Expression, lets: Mapping[str, Expression]) -> None:
    """Refuses a cycle of `let` names, and an expression that could run long or exhaust the stack."""
    pending: list[tuple[Node, int, tuple[str, ...]]] = [(expression.tree, 0, ())]
    for _ in range(MAX_NODES):
        node, depth, through = pending.pop()
        if depth > MAX_EXPANDED_DEPTH:
            break
        if isinstance(node, Name) and node in lets:
            if node in through:
                cycle = " -> ".join([*through[through.index(node) :], node])
                raise KbakeError(f"`let` names refer to each other ({cycle}); break the cycle")
            pending.append((lets[node].tree, depth + 1, (*through, node)))
        pending += [(operand, depth + 1, through) for operand in operands(node)]
        if not pending:
            return
    raise KbakeError(
        f"{brief(expression.text)}, with its `let` names written out, has over {MAX_NODES} terms "
        f"or nests over {MAX_EXPANDED_DEPTH} deep; simplify it"
    )
