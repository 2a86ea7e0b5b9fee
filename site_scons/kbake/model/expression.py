"""Evaluates expressions, at build time with some names unknown and at selection with all known."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cached_property
from typing import Any

from kbake.model.errors import KbakeError, brief
from kbake.model.syntax import INT_RANGE, Node, operands, parse

MAX_TEXT = 65_536

Value = int | str | bool


class Unknown(Enum):
    """A value that only selection can know, though its truth may be settled already."""

    ANY = None
    TRUTHY = True
    FALSY = False


def truth(value: Any) -> bool | None:
    return value.value if type(value) is Unknown else bool(value)


class ExpressionError(KbakeError):
    """An expression failed for the values that it was given."""


class Scope(dict[str, Any]):
    """Values by name. A `let` is evaluated on first use; any other missing name is unknown."""

    __slots__ = ("lets",)

    def __init__(self, lets: Mapping[str, Expression], values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.lets = lets

    def __missing__(self, name: str) -> Any:
        if name not in self.lets:
            return Unknown.ANY
        value = self[name] = self.lets[name].value(self)
        return value


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = parse(text)

    @cached_property
    def names(self) -> frozenset[str]:
        """The names that stand in the text."""
        found, pending = set(), [self.tree]
        while pending:
            node = pending.pop()
            if node[0] == "name":
                found.add(node[1])
            pending += operands(node)
        return frozenset(found)

    def value(self, scope: Scope) -> Any:
        try:
            return evaluate(self.tree, scope)
        except (ArithmeticError, TypeError) as error:
            known = [f"{name}={brief(scope[name])}" for name in sorted(self.names) if name in scope]
            given = f" (with {', '.join(known)})" if known else ""
            raise ExpressionError(f"{brief(self.text)}: {error}{given}") from None

    def holds(self, scope: Scope) -> bool | None:
        """True, false, or None if that depends on something unknown."""
        return truth(self.value(scope))

    def size(self, scope: Scope) -> int:
        value = self.value(scope)
        if not isinstance(value, int) or value < 0:
            raise ExpressionError(f"{brief(self.text)} gives {brief(value)}; a size is an integer from 0 on")
        return int(value)

    def render(self, scope: Scope) -> str:
        """The value as the compiler sees it."""
        value = self.value(scope)
        if isinstance(value, int):
            return str(int(value))
        if not isinstance(value, str) or "\0" in value:
            raise ExpressionError(f"{brief(self.text)} gives {brief(value)}; it must be text or a number")
        return value


def evaluate(node: Node, scope: Scope) -> Any:
    kind = node[0]
    if kind == "name":
        return scope[node[1]]
    if kind == "const":
        return node[1]
    if kind == "and" or kind == "or":
        return _short_circuit(node, scope)
    if kind == "if":
        test = truth(evaluate(node[1], scope))
        return Unknown.ANY if test is None else evaluate(node[2 if test else 3], scope)
    values = [evaluate(operand, scope) for operand in node[1:]]
    if kind == "not":
        test = truth(values[0])
        return Unknown.ANY if test is None else not test
    for value in values:
        if type(value) is Unknown:
            return Unknown.ANY
    result = _FUNCTIONS[kind](*values)
    if type(result) is int and result not in INT_RANGE:
        raise OverflowError("the result does not fit in 64 bits")
    return result


def _short_circuit(node: Node, scope: Scope) -> Any:
    decisive, in_doubt = node[0] == "or", False
    for operand in node[1:]:
        try:
            value = evaluate(operand, scope)
        except (ArithmeticError, TypeError, ExpressionError):
            if not in_doubt:
                raise
            return Unknown.ANY  # selection may never get this far
        test = truth(value)
        if test is decisive:
            return Unknown(decisive) if in_doubt else value
        in_doubt = in_doubt or test is None
    return Unknown.ANY if in_doubt else value


def _on_integers(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*values: Any) -> Any:
        for value in values:
            if not isinstance(value, int):
                raise TypeError(f"{brief(value)} is not an integer")
        return function(*values)

    return checked


def _shift(function: Callable[[int, int], int]) -> Callable[..., Any]:
    def checked(value: int, count: int) -> int:
        if not 0 <= count < 64:
            raise OverflowError(f"cannot shift by {count}; the count is 0 to 63")
        return function(value, count)

    return _on_integers(checked)


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        return left + right
    if not (isinstance(left, str) and isinstance(right, str)):
        raise TypeError(f"cannot add {brief(left)} and {brief(right)}")
    if len(left) + len(right) > MAX_TEXT:
        raise OverflowError(f"the text is over {MAX_TEXT} characters")
    return left + right


def _extreme(function: Callable[[Any], int]) -> Callable[..., Any]:
    checked = _on_integers(lambda *values: function(values))

    def of_list_or_arguments(*values: Any) -> Any:
        return checked(*(values[0] if len(values) == 1 and type(values[0]) is tuple and values[0] else values))

    return of_list_or_arguments


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "list": lambda *items: items,
    "is None": lambda value: value is None,
    "+": _add,
    "-": _on_integers(operator.sub),
    "*": _on_integers(operator.mul),
    "//": _on_integers(operator.floordiv),
    "%": _on_integers(operator.mod),
    "&": _on_integers(operator.and_),
    "|": _on_integers(operator.or_),
    "<<": _shift(operator.lshift),
    ">>": _shift(operator.rshift),
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, items: item in items,
    "not in": lambda item, items: item not in items,
    "min": _extreme(min),
    "max": _extreme(max),
    "abs": _on_integers(abs),
    "ceil_div": _on_integers(lambda top, bottom: -(-top // bottom)),
    "startswith": str.startswith,
}
