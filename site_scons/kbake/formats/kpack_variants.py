"""Tells apart the objects of a target that serves every value of a compiled-in field."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from kbake.archive.index import Index, StoredTarget
from kbake.model.arch import Arch
from kbake.model.expression import Unknown, spell_values, values_of


class TargetObject(NamedTuple):
    number: int
    """Counts the target's kernels."""
    open_values: tuple[str, ...]
    """The values of the kernel's `${...}` that the target leaves open."""
    object: int


_Table = dict[tuple[str, ...], list[tuple[tuple[str, ...], int]]]
"""A table holds, for the values that a target fixes, the values of the other `${...}`, with the object for them."""


class TargetObjects:
    def __init__(self, index: Index, arch: Arch) -> None:
        self._index = index
        self._arch = arch
        self._tables: dict[tuple[int, tuple[bool, ...]], _Table] = {}

    def of(self, target: StoredTarget) -> list[TargetObject]:
        solver = self._index.solver
        objects = [self._index.jobs[job].object for job in target.jobs]
        fields = solver.known_fields(target.problem)
        if None not in target.problem or all(name in fields for name in solver.open_compiled_in(target.config)):
            return [TargetObject(number, (), each) for number, each in enumerate(objects)]
        kernels = filter(None, self._variants_by_kernel(target, set(objects)))
        return [TargetObject(number, *variant) for number, variants in enumerate(kernels) for variant in variants]

    def _variants_by_kernel(
        self, target: StoredTarget, objects: set[int]
    ) -> Iterator[list[tuple[tuple[str, ...], int]]]:
        solver = self._index.solver
        count = {"num_cu": target.counts[0]} if solver.compiles_num_cu else {}
        scope = solver.scope({**self._arch.values, **solver.known_fields(target.problem), **count}, target.config)
        for number, kernel in enumerate(solver.kernels):
            if kernel.when.holds(scope) is not False:
                placeholders = kernel.placeholders(target.config)
                is_open = tuple(isinstance(value, Unknown) for value in values_of(placeholders, scope))
                fixed = [each for each, left_open in zip(placeholders, is_open, strict=True) if not left_open]
                variants = self._table(number, is_open)[spell_values(fixed, values_of(fixed, scope))]
                yield [(values, each) for values, each in variants if each in objects]

    def _table(self, kernel: int, is_open: tuple[bool, ...]) -> _Table:
        if (kernel, is_open) not in self._tables:
            table = self._tables[kernel, is_open] = defaultdict(list)
            for (number, key), entry_point in self._index.variants.items():
                if number == kernel and len(key) == len(is_open):
                    pairs = list(zip(key, is_open, strict=True))
                    fixed = tuple(value for value, left_open in pairs if not left_open)
                    table[fixed].append((tuple(value for value, left_open in pairs if left_open), entry_point.object))
        return self._tables[kernel, is_open]
