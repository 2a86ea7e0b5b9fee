"""Evaluates expressions, at build time with some names unknown and at selection with all known."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from operator import itemgetter
from typing import cast

from kbake.model.errors import KbakeError, brief
from kbake.model.operators import COMPARISONS, ON_INTEGERS, compute
from kbake.model.syntax import INT_RANGE, Constant, Datum, Name, Node, operands, parse

Value = int | str | bool
"""What a problem field or a parameter can be."""


class Unknown(Enum):
    """A value that only selection can know, though its truth may be settled already."""

    ANY = None
    TRUTHY = True
    FALSY = False


def truth(value: Datum | Unknown) -> bool | None:
    return value.value if type(value) is Unknown else bool(value)


class ExpressionError(KbakeError):
    """An expression failed for the values that it was given."""


class Scope(dict[str, Datum | Unknown]):
    """Values by name. A `let` is evaluated on first use; any other missing name is unknown."""

    __slots__ = ("lets",)

    def __init__(self, lets: Mapping[str, Expression], values: Mapping[str, Datum]) -> None:
        self.update(values)
        self.lets = lets

    def __missing__(self, name: str) -> Datum | Unknown:
        if name not in self.lets:
            return Unknown.ANY
        value = self[name] = self.lets[name].value(self)
        return value


Evaluator = Callable[[Scope], Datum | Unknown]


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tree = parse(text)
        self.names = frozenset(_names(self.tree))
        """The names that stand in the text."""
        self._evaluate = evaluator(self.tree)

    def value(self, scope: Scope) -> Datum | Unknown:
        try:
            return self._evaluate(scope)
        except (ArithmeticError, TypeError) as error:
            raise self._failure(error, scope) from None

    def holds(self, scope: Scope) -> bool | None:
        """Whether the expression holds: True, false, or None if that depends on something unknown."""
        try:
            value = self._evaluate(scope)
        except (ArithmeticError, TypeError) as error:
            raise self._failure(error, scope) from None
        return value if type(value) is bool else truth(value)

    def size(self, scope: Scope) -> int:
        value = self.value(scope)
        if not isinstance(value, int) or value < 0:
            raise ExpressionError(f"{brief(self.text)} gives {brief(value)}; a size is an integer from 0 on")
        return int(value)

    def _failure(self, error: Exception, scope: Scope) -> ExpressionError:
        known = [f"{name}={brief(scope[name])}" for name in sorted(self.names) if name in scope]
        given = f" (with {', '.join(known)})" if known else ""
        reason = "division by zero" if isinstance(error, ZeroDivisionError) else error  # Python's words vary
        return ExpressionError(f"{brief(self.text)}: {reason}{given}")


def values_of(expressions: Sequence[Expression], scope: Scope) -> list[Datum | Unknown]:
    try:
        return [expression._evaluate(scope) for expression in expressions]
    except (ArithmeticError, TypeError):
        return [expression.value(scope) for expression in expressions]  # fails again, and names the expression


def spell_values(expressions: Sequence[Expression], values: Sequence[Datum | Unknown]) -> tuple[str, ...]:
    """A value of each expression, as the compiler sees it."""
    if {int}.issuperset(map(type, values)):
        return tuple(map(sys.intern, map(str, values)))  # a plan keeps these for each job
    return tuple(map(_spell, expressions, values))


def _spell(expression: Expression, value: Datum | Unknown) -> str:
    if isinstance(value, int):
        return str(int(value))
    if not isinstance(value, str) or "\0" in value:
        raise ExpressionError(f"{brief(expression.text)} gives {brief(value)}; it must be text or a number")
    return value


def _names(node: Node) -> Iterator[str]:
    if isinstance(node, Name):
        yield str(node)
    for operand in operands(node):
        yield from _names(operand)


def evaluator(node: Node) -> Evaluator:
    """A function that gives the tree's value. Making it once saves walking the tree for every row and query."""
    if isinstance(node, Constant):
        value = node.value
        return lambda scope: value
    if isinstance(node, Name):
        return itemgetter(str(node))
    name, parts = node.operator, [evaluator(operand) for operand in node.operands]
    if name in ("and", "or"):
        return _short_circuit(name == "or", parts)
    if name == "if":
        return _choice(*parts)
    if name == "not":
        return _negation(*parts)
    if len(parts) == 2 and (on_integers := ON_INTEGERS.get(name) or COMPARISONS.get(name)):
        return _binary(name, on_integers, *parts)
    if name in ("min", "max") and len(parts) > 2:
        return _extreme(name, parts)
    return lambda scope: _compute_if_known(name, [part(scope) for part in parts])


def _compute_if_known(name: str, values: Sequence[Datum | Unknown]) -> Datum | Unknown:
    return Unknown.ANY if Unknown in map(type, values) else compute(name, cast("Sequence[Datum]", values))


def _binary(name: str, on_integers: Callable[[int, int], int], left: Evaluator, right: Evaluator) -> Evaluator:
    """Most operations are on two integers, which need few checks."""
    lowest, highest = INT_RANGE[0], INT_RANGE[-1]

    def evaluate(scope: Scope) -> Datum | Unknown:
        a, b = left(scope), right(scope)
        if type(a) is int and type(b) is int and lowest <= (result := on_integers(a, b)) <= highest:
            return result
        return _compute_if_known(name, (a, b))

    return evaluate


def _extreme(name: str, parts: Sequence[Evaluator]) -> Evaluator:
    function = min if name == "min" else max

    def evaluate(scope: Scope) -> Datum | Unknown:
        values = [part(scope) for part in parts]
        integers = [value for value in values if type(value) is int]
        return function(integers) if len(integers) == len(values) else _compute_if_known(name, values)

    return evaluate


def _negation(operand: Evaluator) -> Evaluator:
    def evaluate(scope: Scope) -> Datum | Unknown:
        holds = truth(operand(scope))
        return Unknown.ANY if holds is None else not holds

    return evaluate


def _choice(test: Evaluator, then: Evaluator, otherwise: Evaluator) -> Evaluator:
    def evaluate(scope: Scope) -> Datum | Unknown:
        holds = truth(test(scope))
        return Unknown.ANY if holds is None else then(scope) if holds else otherwise(scope)

    return evaluate


def _short_circuit(decisive: bool, parts: Sequence[Evaluator]) -> Evaluator:
    """`or` where a true operand is decisive, and `and` where a false one is."""

    def evaluate(scope: Scope) -> Datum | Unknown:
        in_doubt = False
        for part in parts:
            try:
                value = part(scope)
            except (ArithmeticError, TypeError, ExpressionError):
                if not in_doubt:
                    raise
                return Unknown.ANY  # selection may never get this far
            holds = value if type(value) is bool else truth(value)
            if holds is decisive:
                return Unknown(decisive) if in_doubt else value
            in_doubt = in_doubt or holds is None
        return Unknown.ANY if in_doubt else value

    return evaluate
