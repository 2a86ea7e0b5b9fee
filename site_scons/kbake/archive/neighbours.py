"""Finds the tuning rows nearest to a problem, without measuring the distance to each.

The rows that agree in the other fields form a k-d tree, which is split only where a search goes. Each distance grows
with the difference in any one field, so no row is nearer than the nearest point of the box around it.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import count
from operator import itemgetter
from typing import cast

from kbake.model.expression import Value
from kbake.model.lazy import lazy_property
from kbake.model.nearest import Nearest
from kbake.model.solver import Pattern

_LEAF_POINTS = 6

_Point = tuple[int, ...]
"""A row's measured cells that are filled, and then its number."""


class _Box:
    def __init__(self, points: list[_Point]) -> None:
        self.points = points
        axes = list(zip(*points, strict=True))[:-1]
        self.lows, self.highs = tuple(map(min, axes)), tuple(map(max, axes))

    @lazy_property
    def halves(self) -> tuple["_Box", ...]:
        """The node's two halves. The result is empty for a leaf."""
        if len(self.points) <= _LEAF_POINTS or self.lows == self.highs:
            return ()
        spans = [high - low for low, high in zip(self.lows, self.highs, strict=True)]
        ordered = sorted(self.points, key=itemgetter(spans.index(max(spans))))
        return _Box(ordered[: len(ordered) // 2]), _Box(ordered[len(ordered) // 2 :])


class Neighbours:
    def __init__(self, nearest: Nearest, field_names: Sequence[str], rows: Iterable[tuple[int, Pattern]]) -> None:
        """`rows` are problems, each after the number by which a search names it."""
        self._nearest = nearest
        self._measured = [n for n, name in enumerate(field_names) if name in nearest.fields]
        self._others = [n for n, name in enumerate(field_names) if name not in nearest.fields]
        groups: dict[tuple[Pattern, tuple[int, ...]], list[_Point]] = defaultdict(list)
        for number, problem in rows:
            axes = tuple([n for n in self._measured if isinstance(problem[n], int)])
            point = cast(_Point, (*[problem[n] for n in axes], number))
            groups[tuple([problem[n] for n in self._others]), axes].append(point)
        self._trees: dict[Pattern, list[tuple[tuple[int, ...], _Box]]] = defaultdict(list)
        """The trees, by the cells of the other fields: a tree for each choice of measured fields that rows fill."""
        for (cells, axes), points in groups.items():
            self._trees[cells].append((axes, _Box(points)))
        self._shapes = {tuple([cell is not None for cell in cells]) for cells in self._trees}

    def search(self, problem: Sequence[Value]) -> Iterator[list[int]]:
        """The rows that differ from the problem only in the measured fields: those at one distance, then the next."""
        between, order = self._nearest.between, count()
        # At one distance, boxes are opened before rows are given out, so that all ties are found.
        heap: list[tuple[int | Fraction, bool, int, _Box | None, tuple[int, ...]]] = []
        for shape in self._shapes:
            cells = tuple([problem[n] if filled else None for n, filled in zip(self._others, shape, strict=True)])
            for axes, root in self._trees.get(cells, ()):
                heapq.heappush(heap, (0, False, next(order), root, tuple([int(problem[n]) for n in axes])))
        while heap:
            distance, _, number, box, asked = heapq.heappop(heap)
            if box is None:
                numbers = [number]
                while heap and heap[0][0] == distance:
                    numbers.append(heapq.heappop(heap)[2])
                yield numbers
            elif box.halves:
                for half in box.halves:
                    closest = map(min, map(max, asked, half.lows), half.highs)
                    heapq.heappush(heap, (between(zip(closest, asked, strict=True)), False, next(order), half, asked))
            else:
                for point in box.points:
                    heapq.heappush(heap, (between(zip(point, asked, strict=False)), True, point[-1], None, asked))
