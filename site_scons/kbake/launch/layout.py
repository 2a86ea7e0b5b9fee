"""How an array's elements lie in memory."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple


class Layout(NamedTuple):
    shape: Sequence[int]
    strides: Sequence[int] | None
    """The strides in bytes. There may be none if the array is contiguous."""
    item_bytes: int

    @property
    def is_contiguous(self) -> bool:
        if not self.strides or 0 in self.shape:
            return True
        expected = self.item_bytes
        for length, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if length != 1 and stride != expected:
                return False
            expected *= length
        return True

    @property
    def span(self) -> int:
        if not self.strides or 0 in self.shape:
            return int(prod(self.shape)) * self.item_bytes
        steps = zip(self.shape, self.strides, strict=True)
        return int(sum((length - 1) * abs(stride) for length, stride in steps)) + self.item_bytes
