"""Remembers the answers to recent calls of `select`, within a fixed bound."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from numbers import Integral

from kbake.archive.solution import Solution

MAX_ANSWERS = 4096
MAX_BYTES = 64 << 20


class Answers:
    """It needs no lock: a race can only lose an answer, and a fork can leave nothing locked.

    When it is full it starts again empty, which costs a repeated call nothing for bookkeeping.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._solutions: dict[Hashable, Solution] = {}
        self._codes: dict[str, bytes] = {}
        """Each object's code by its hash, so that answers with the same object share its bytes."""
        self._bytes = 0

    def get(self, question: Hashable) -> Solution | None:
        """A copy, whose config the caller may change."""
        found = self._solutions.get(question)
        return found and found.__copy__()

    def put(self, question: Hashable, values: Iterable[object], solution: Solution) -> None:
        """`values` are those in the question. One that could change later, such as a tensor, keeps it out."""
        values = list(values)
        if not all(value is None or isinstance(value, int | str | Integral) for value in values):
            return
        text_bytes = sum(len(value) for value in values if isinstance(value, str))
        sizes = {kernel.sha256: len(kernel.code) for kernel in solution.kernels}
        if text_bytes + sum(sizes.values()) > MAX_BYTES:
            return
        added = text_bytes + sum(size for sha256, size in sizes.items() if sha256 not in self._codes)
        if len(self._solutions) >= MAX_ANSWERS or self._bytes + added > MAX_BYTES:
            self.clear()
            added = text_bytes + sum(sizes.values())
        self._bytes += added
        codes = self._codes
        for each in solution.kernels:
            codes.setdefault(each.sha256, each.code)
        if any(codes[each.sha256] is not each.code for each in solution.kernels):
            kernels = [replace(each, code=codes[each.sha256]) for each in solution.kernels]
            solution = replace(solution, kernels=tuple(kernels))
        self._solutions[question] = solution.__copy__()
