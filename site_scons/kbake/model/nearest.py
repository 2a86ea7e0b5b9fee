"""How far a tuned problem is from the one at hand."""

from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple


class Nearest(NamedTuple):
    fields: tuple[str, ...]
    distance: str

    def between(self, pairs: Iterable[tuple[int, int]]) -> Any:
        """A number that orders as the distance does. It is exact, so that every machine agrees."""
        if self.distance == "manhattan":
            return sum(abs(a - b) for a, b in pairs)
        if self.distance == "ratio":  # the sum of |log(a / b)|, without the logarithm
            from fractions import Fraction

            return prod(Fraction(max(a, b, 1), max(min(a, b), 1)) for a, b in pairs)
        return sum((a - b) ** 2 for a, b in pairs)
