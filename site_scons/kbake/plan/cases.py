"""Answers questions about problems that are only partly known, by trying each way in which their tests can go.

Where an answer would take too long, the cautious one is given: the condition may hold, or the values are too many.
"""

from collections.abc import Iterable, Iterator, Sequence

from kbake.model.domain import Domain
from kbake.model.lets import MAX_MODULUS
from kbake.model.syntax import Constant, Datum, Name, Node, Operation, operands
from kbake.plan.assumptions import Assumption, Assumptions, is_boolean, split_remainder
from kbake.plan.simplify import conjuncts, operands_in_context, simplify

MAX_VARIANTS = 256
MAX_TERMS_VISITED = 500_000
MAX_POWER_OF_2 = 1 << 20
"""The powers of two count as few values where the problems that are served lead to none above this."""

Case = Sequence[Assumption]
Combinations = frozenset[tuple[Datum, ...]]


class Cases:
    """Conditions and terms must be simplified. Many rows and configs ask the same, so answers are remembered."""

    def __init__(self, fields: Iterable[Domain]) -> None:
        self._finite = {each.name: each for each in fields if not each.is_open}
        self._possible: dict[Node, bool] = {}
        self._combinations: dict[tuple[Node, tuple[Node, ...]], Combinations | None] = {}

    def is_possible(self, condition: Node) -> bool:
        """Whether the condition can hold. It is False only if the condition holds for no problem."""
        if isinstance(condition, Constant):
            return bool(condition.value)
        if condition not in self._possible:
            try:
                self._possible[condition] = _Search(self._finite).is_possible(condition, Assumptions())
            except _TooLong:
                self._possible[condition] = True
        return self._possible[condition]

    def combinations(self, terms: tuple[Node, ...], condition: Node) -> Combinations | None:
        """The values that the terms can have together where the condition holds; None if they are too many."""
        if (condition, terms) not in self._combinations:
            try:
                self._combinations[condition, terms] = _Search(self._finite).combinations(terms, condition)
            except _TooLong:
                self._combinations[condition, terms] = None
        return self._combinations[condition, terms]


class _TooLong(Exception):
    """A search has visited MAX_TERMS_VISITED terms."""


class _Search:
    """The work on one question."""

    def __init__(self, finite: dict[str, Domain]) -> None:
        self._finite = finite
        self._visited = 0

    def is_possible(self, condition: Node, assumed: Assumptions) -> bool:
        pending: list[tuple[Node, Assumptions, Case]] = [(condition, assumed, ())]
        while pending:
            condition, before, case = pending.pop()
            if not (now := before.extended(case)):
                continue
            condition = self._simplify(condition, now, is_test=True) if case else condition
            if not isinstance(condition, Constant):
                forced = list(self._forced(condition))
                cases = [forced] if forced else self._cases_of_condition(condition)
                pending += [(condition, now, each) for each in cases]
            elif condition.value:
                return True
        return False

    def combinations(self, terms: Sequence[Node], condition: Node) -> Combinations | None:
        found: set[tuple[Datum, ...]] = set()
        has_powers = False
        pending: list[tuple[Sequence[Node], Node, Assumptions, Case]] = [(terms, condition, Assumptions(), ())]
        while pending and len(found) <= MAX_VARIANTS:
            terms, condition, before, case = pending.pop()
            if not (now := before.extended(case)):
                continue
            condition = self._simplify(condition, now, is_test=True)
            if not self.is_possible(condition, now):
                continue
            terms = [self._simplify(term, now, is_test=False) for term in terms]
            unknown = next((term for term in terms if not isinstance(term, Constant)), None)
            if unknown is None:
                found.add(tuple(term.value for term in terms if isinstance(term, Constant)))
                if has_powers and any(_is_large(term) for term in terms):
                    return None
            elif cases := self._cases(unknown, is_test=False) or _remainders(unknown) or _powers(unknown):
                has_powers = has_powers or bool(_powers(unknown))
                pending += [(terms, condition, now, each) for each in cases]
            else:
                return None
        return frozenset(found) if len(found) <= MAX_VARIANTS else None

    def _simplify(self, node: Node, assumed: Assumptions, *, is_test: bool) -> Node:
        self._visited += _size(node)
        if self._visited > MAX_TERMS_VISITED:
            raise _TooLong
        return simplify(node, assumed.look_up, is_test)

    def _forced(self, condition: Node) -> Iterator[Assumption]:
        """The outcomes without which the condition cannot hold. Taking them all at once saves a step for each."""
        for test in conjuncts(condition):
            holds = True
            while isinstance(test, Operation) and test.operator == "not":
                test, holds = test.operands[0], not holds
            if [Assumption(test, holds)] in self._cases_of_condition(test):
                yield Assumption(test, holds)

    def _cases_of_condition(self, condition: Node) -> list[Case]:
        cases = self._cases(condition, is_test=True)
        (first,) = cases[0]
        return _hidden_remainders(first.test) or cases

    def _cases(self, node: Node, *, is_test: bool) -> list[Case]:
        """The cases of the node's first part that is a finite field or a test; none if it has no such part."""
        if isinstance(node, Constant):
            return []
        if isinstance(node, Name) and node in self._finite:
            return _one_for_each(node, self._finite[node].values)
        is_test = is_test or is_boolean(node)
        for operand, tested in operands_in_context(node, is_test) if isinstance(node, Operation) else ():
            if cases := self._cases(operand, is_test=tested):
                return cases
        return [[Assumption(node, False)], [Assumption(node, True)]] if is_test else []


def _remainders(node: Node) -> list[Case]:
    """A case for each value of the node's first small remainder; none if it has no such part."""
    _, modulus = split_remainder(node)
    if modulus and modulus <= MAX_MODULUS:
        return _one_for_each(node, range(modulus))
    return next(filter(None, map(_remainders, operands(node))), [])


def _powers(node: Node) -> list[Case]:
    """A case for each value of the node's first `next_power_of_2`; none if it has no such part."""
    if not (isinstance(node, Operation) and node.operator == "next_power_of_2"):
        return next(filter(None, map(_powers, operands(node))), [])
    powers, cases = [1 << exponent for exponent in range(63)], []
    for power, value in zip(powers, _one_for_each(node, powers), strict=True):
        within, within_half = (Operation("<=", (*node.operands, Constant(bound))) for bound in (power, power // 2))
        cases.append([*value, Assumption(within, True), *[Assumption(within_half, False)] * (power > 1)])
    return list(cases)


def _is_large(term: Node) -> bool:
    return isinstance(term, Constant) and isinstance(term.value, int) and term.value > MAX_POWER_OF_2


def _hidden_remainders(test: Node) -> list[Case]:
    """The same for a test whose remainders `Assumptions` cannot see, as in `n % 4 + 1 == 2`."""
    terms = [each for each in operands(test) if not isinstance(each, Constant)] if is_boolean(test) else [test]
    return [] if len(terms) == 1 and split_remainder(terms[0])[1] else _remainders(test)


def _one_for_each(term: Node, values: Iterable[Datum]) -> list[Case]:
    return [[Assumption(Operation("==", (term, Constant(value))), True)] for value in values]


def _size(node: Node) -> int:
    return 1 + sum(map(_size, operands(node)))
