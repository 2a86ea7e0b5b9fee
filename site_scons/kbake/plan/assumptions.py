"""What is taken to be true of the unknown fields in one case, and whether any problem could be like that.

A contradiction is found where tests compare one term, or its remainders, with constants, and where two terms are
compared twice. Any other test is taken to be independent of the rest. So a case may be kept that cannot occur, but
one that can occur is never dropped.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import lcm
from typing import NamedTuple

from kbake.model.operators import COMPARISONS, TESTS
from kbake.model.syntax import INT_RANGE, Constant, Datum, Node, Operation

_MOST_TRIES = 256
_FALSY = (0, "", None, ())
_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">", "in": "not in", "not in": "in"}
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
# What else holds of two terms where a comparison of them does.
_IMPLIED = {"==": ("<=", ">="), "<": ("<=", "!="), ">": (">=", "!=")}


class Assumption(NamedTuple):
    """A test, and which way it goes."""

    test: Node
    holds: bool


class _Restriction(NamedTuple):
    """A restriction on a term's value, or on its remainder where there is a modulus."""

    modulus: int | None
    operator: str
    """"in" or "not in" with a tuple of values, or an order such as "<" with an integer."""
    operand: int | tuple[Datum, ...]

    def admits(self, value: Datum) -> bool:
        if not isinstance(value, int) and (self.modulus or isinstance(self.operand, int)):
            return True  # selection would report an error here, so this rules nothing out
        tested = value % self.modulus if self.modulus and isinstance(value, int) else value
        return COMPARISONS[self.operator](tested, self.operand)


@dataclass(frozen=True)
class Assumptions:
    _truths: dict[Node, bool] = field(default_factory=dict)
    _values: dict[Node, Node] = field(default_factory=dict)
    _restrictions: dict[Node, tuple[_Restriction, ...]] = field(default_factory=dict)

    def look_up(self, node: Node, is_test: bool) -> Node:
        if node in self._truths and (is_test or is_boolean(node)):
            return Constant(self._truths[node])
        return self._values.get(node, node)

    def extended(self, outcomes: Iterable[Assumption]) -> Assumptions | None:
        """These assumptions with some more; None if they contradict each other."""
        truths, values, restrictions = dict(self._truths), dict(self._values), dict(self._restrictions)
        changed = set()
        for outcome in outcomes:
            for test, holds in (outcome, *_consequences(outcome)):
                if truths.setdefault(test, holds) != holds:
                    return None
            term, operator, operand = _as_restriction(outcome)
            if operator == "in" and isinstance(operand, tuple) and len(operand) == 1:
                values[term] = Constant(operand[0])
            term, modulus = split_remainder(term)
            restrictions[term] = (*restrictions.get(term, ()), _Restriction(modulus, operator, operand))
            changed.add(term)
        if all(_can_be_met(restrictions[term]) for term in changed):
            return Assumptions(truths, values, restrictions)
        return None


def is_boolean(node: Node) -> bool:
    return isinstance(node, Operation) and node.operator in TESTS


def split_remainder(node: Node) -> tuple[Node, int | None]:
    """The dividend and modulus of `term % 16`; any other node is returned whole, with no modulus."""
    match node:
        case Operation("%", (dividend, Constant(int(modulus)))) if modulus > 0:
            return dividend, modulus
    return node, None


def _consequences(outcome: Assumption) -> Iterator[Assumption]:
    """The other comparisons of the same two terms that an outcome decides."""
    test = outcome.test
    if isinstance(test, Operation) and test.operator in _OPPOSITE:
        operator = test.operator if outcome.holds else _OPPOSITE[test.operator]
        for true in (operator, *_IMPLIED.get(operator, ())):
            for each, holds in ((true, True), (_OPPOSITE[true], False)):
                yield Assumption(Operation(each, test.operands), holds)
                if each in _MIRRORED:
                    yield Assumption(Operation(_MIRRORED[each], test.operands[::-1]), holds)


def _as_restriction(outcome: Assumption) -> tuple[Node, str, int | tuple[Datum, ...]]:
    """The term that an outcome restricts, with the operator and operand of a `_Restriction`."""
    test = outcome.test
    if isinstance(test, Operation) and test.operator in _OPPOSITE:
        operator = test.operator if outcome.holds else _OPPOSITE[test.operator]
        term, other = test.operands
        if isinstance(term, Constant) and operator in _MIRRORED:
            term, operator, other = other, _MIRRORED[operator], term
        match operator, other:
            case "==" | "!=", Constant(value):
                return term, "in" if operator == "==" else "not in", (value,)
            case "in" | "not in", Constant(tuple(items)):
                return term, operator, items
            case "<" | "<=" | ">" | ">=", Constant(int(bound)):
                return term, operator, bound
    return test, "not in" if outcome.holds else "in", _FALSY


def _can_be_met(restrictions: Sequence[_Restriction]) -> bool:
    """Looks for a value that meets them all. If there are too many to try, one is taken to exist."""
    candidates = _candidates(restrictions)
    found = any(all(each.admits(value) for each in restrictions) for value in candidates[:_MOST_TRIES])
    return found or bool(candidates[_MOST_TRIES:])


def _candidates(restrictions: Sequence[_Restriction]) -> Sequence[Datum]:
    """Values of which one meets the restrictions, if any value does."""
    low, high = INT_RANGE[0], INT_RANGE[-1]
    period, step, remainder, excluded = 1, 1, 0, 0
    for modulus, operator, operand in restrictions:
        if modulus:
            period = lcm(period, modulus)
            if operator == "in" and isinstance(operand, tuple) and modulus > step:
                remainders = [each for each in operand if isinstance(each, int)]
                if len(remainders) == 1:
                    step, remainder = modulus, remainders[0]
        elif isinstance(operand, tuple):
            if operator == "in":
                return operand
            excluded += len(operand)
        elif operator.startswith(">"):
            low = max(low, operand + (operator == ">"))
        else:
            high = min(high, operand - (operator == "<"))
    # Remainders repeat after a period, and each excluded value can spoil one period.
    start = low + (remainder - low) % step
    return range(start, min(high + 1, start + period * (excluded + 1)), step)
