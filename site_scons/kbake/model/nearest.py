"""How far a tuned problem is from the one at hand."""

from collections.abc import Iterable
from fractions import Fraction
from math import prod
from typing import NamedTuple


class Nearest(NamedTuple):
    fields: tuple[str, ...]
    distance: str
    ties: str = ""
    """With "lower", the build puts rows in the order of their numbers, which decides between rows at one distance."""

    def between(self, pairs: Iterable[tuple[int, int]]) -> int | Fraction:
        """A number that orders as the distance does. It is exact, so that every machine agrees."""
        if self.distance == "manhattan":
            return sum(abs(a - b) for a, b in pairs)
        if self.distance == "ratio":  # the sum of |log(a / b)|, without the logarithm
            return prod(Fraction(max(a, b, 1), max(min(a, b), 1)) for a, b in pairs)
        return sum((a - b) ** 2 for a, b in pairs)
