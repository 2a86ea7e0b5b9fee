"""Works out for which problems a config's kernels can launch, as a test of the fields that are not known yet.

The arch's limits are known from the start. An object's own are known once it is compiled, so a solver is planned again
with those that turn out to matter (`plan/findings.py`).
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from math import prod
from typing import NamedTuple

from kbake.model.arch import Arch
from kbake.model.domain import type_plain
from kbake.model.expression import Expression, ExpressionError, Scope, Unknown, spell_values
from kbake.model.launch_limits import ANY_OBJECT, MAX_THREADS, LaunchLimits
from kbake.model.lets import reads
from kbake.model.object_info import EntryInfo, in_three_dimensions
from kbake.model.solver import Config, Launch, Solver
from kbake.model.syntax import Constant, Node, Operation
from kbake.plan.simplify import FALSE, TRUE, all_of, any_of, equal, negate, residual

Key = tuple[str, ...]
"""The values of a kernel's `${...}`."""

KnownObjects = Mapping[int, Mapping[Key, EntryInfo]]
"""Entry points, by the kernel's number and its key."""

_PartialKey = tuple[str | None, ...]


class _Sizes(NamedTuple):
    """A launch's sizes. Each is a number, or a term of the unknown fields."""

    block: tuple[int | Node, ...]
    shared_bytes: int | Node


class Launches:
    def __init__(self, solver: Solver, arch: Arch, objects: KnownObjects) -> None:
        self._solver = solver
        self._limits = LaunchLimits.of(arch)
        self._objects = objects
        varying = {"num_cu", *(field.name for field in solver.problem)}
        self._has_fixed_grid = [
            varying.isdisjoint(reads(k.grid + k.block + k.cluster, solver.lets)) for k in solver.kernels
        ]
        self._fixed_sizes = [
            None if reads([*k.block, k.shared_bytes], solver.lets) else _sizes(k, Scope(solver.lets, {}))
            for k in solver.kernels
        ]
        """The sizes for each kernel whose block and LDS are constants, which saves evaluating them for every row."""
        self._keys: dict[tuple[int, tuple[bool, ...]], dict[_PartialKey, list[Key]]] = {}
        """It holds, for a kernel and the parts of its key that are known, the objects' keys, by those parts."""
        self._fitting: dict[tuple[_Sizes, EntryInfo], Node] = {}

    def possible(self, config: Config, scope: Scope, *, for_row: bool = False) -> Node:
        """Where each kernel that is needed can launch.

        Any grid overflows for a large enough problem. So one that depends on the problem counts only for a tuning row.
        """
        tests = []
        for number, kernel in enumerate(self._solver.kernels):
            sizes = self._fixed_sizes[number] or _sizes(kernel, scope)
            fits = self._fits(sizes, ANY_OBJECT)
            grid_counts = kernel.grid and (for_row or self._has_fixed_grid[number])
            if grid_counts and self._grid_fault(kernel, sizes, scope, ANY_OBJECT):
                fits = FALSE
            if kernel.cluster and self._cluster_fault(kernel, scope, ANY_OBJECT):
                fits = FALSE
            for key, entry in self.objects(number, config, scope):
                is_refused = grid_counts and _limits_grid(entry) and self._grid_fault(kernel, sizes, scope, entry)
                is_refused = is_refused or (_limits_grid(entry) and self._cluster_fault(kernel, scope, entry))
                if (object_fits := FALSE if is_refused else self._fits(sizes, entry)) != TRUE:
                    fits = all_of([fits, any_of([negate(_has_key(kernel, config, scope, key)), object_fits])])
            if fits != TRUE:
                tests.append(any_of([negate(residual(kernel.when, scope, is_test=True)), fits]))
        return all_of(tests) if tests else TRUE

    def fault(self, config: Config, scope: Scope) -> str:
        """Words for a limit that a config breaks, where `possible` is not simply true."""
        for number, kernel in enumerate(self._solver.kernels):
            if residual(kernel.when, scope, is_test=True) == FALSE:
                continue
            sizes = _sizes(kernel, scope)
            shared_bytes = sizes.shared_bytes if isinstance(sizes.shared_bytes, int) else 0
            for entry in (*(entry for _, entry in self.objects(number, config, scope)), ANY_OBJECT):
                if fault := (
                    self._limits.resource_fault(shared_bytes, entry)
                    or self._cluster_fault(kernel, scope, entry)
                    or self._limits.block_fault(_known(sizes.block), entry)
                    or self._grid_fault(kernel, sizes, scope, entry)
                ):
                    return f"kernel {number + 1} {fault}"
        return (
            f"`block` or `shared_bytes` depends on the problem, and can pass the limits of {self._limits.processor} "
            "or of the object"
        )

    def is_narrowed_by(self, entry: EntryInfo, kernel: int, scope: Scope) -> bool:
        """Whether an object may refuse a launch that the arch allows."""
        sizes = _sizes(self._solver.kernels[kernel], scope)
        return _limits_grid(entry) or self._fits(sizes, entry) != self._fits(sizes, ANY_OBJECT)

    def objects(self, number: int, config: Config, scope: Scope) -> Iterator[tuple[Key, EntryInfo]]:
        """The known objects that a kernel may have for the values in the scope."""
        if not (objects := self._objects.get(number)):
            return
        partial = tuple([_spelt(each, scope) for each in self._solver.kernels[number].placeholders(config)])
        known = tuple([value is not None for value in partial])
        if (number, known) not in self._keys:
            table = self._keys[number, known] = defaultdict(list)
            for key in (key for key in objects if len(key) == len(known)):
                table[tuple([v if is_known else None for v, is_known in zip(key, known, strict=True)])].append(key)
        yield from ((key, objects[key]) for key in self._keys[number, known].get(partial, ()))

    def _fits(self, sizes: _Sizes, entry: EntryInfo) -> Node:
        if (sizes, entry) not in self._fitting:
            tests = [self._lds_fits(sizes.shared_bytes, entry), self._block_fits(sizes.block, entry)]
            self._fitting[sizes, entry] = all_of(tests)
        return self._fitting[sizes, entry]

    def _lds_fits(self, shared_bytes: int | Node, entry: EntryInfo) -> Node:
        if self._limits.resource_fault(0, entry):
            return FALSE
        return at_most(_term(shared_bytes), self._limits.lds_bytes - entry.fixed_lds_bytes)

    def _block_fits(self, block: Sequence[int | Node], entry: EntryInfo) -> Node:
        if len(known := _known(block)) == len(block):
            return FALSE if self._limits.block_fault(known, entry) else TRUE
        terms = [_term(size) for size in (*block, 1, 1)[:3]]
        if entry.block:
            required = map(Constant, in_three_dimensions(entry.block))
            return all_of([self._block_fits(entry.block, entry), *map(equal, terms, required)])
        unknown = [size for size in block if not isinstance(size, int)]
        threads = reduce(lambda left, right: Operation("*", (left, right)), unknown)
        most = min(entry.max_threads or MAX_THREADS, MAX_THREADS)
        factor = prod(size for size in block if isinstance(size, int))
        return all_of([at_most(threads, most // max(factor, 1)), at_most(terms[2], self._limits.largest_block[2])])

    def _grid_fault(self, kernel: Launch, sizes: _Sizes, scope: Scope, entry: EntryInfo) -> str | None:
        """Only the dimensions that are known count."""
        grid = tuple([size if isinstance(size := _value(each, scope), int) else 0 for each in kernel.grid])
        return self._limits.grid_fault(entry.blocks(grid), _known(sizes.block), _cluster(kernel, scope, entry), entry)

    def _cluster_fault(self, kernel: Launch, scope: Scope, entry: EntryInfo) -> str | None:
        return self._limits.cluster_fault(_cluster(kernel, scope, entry), entry)


def _cluster(kernel: Launch, scope: Scope, entry: EntryInfo) -> tuple[int, ...]:
    if not (kernel.cluster or entry.blocks_per_program):
        return ()
    return entry.launch_cluster(_known([_size(each, scope) for each in kernel.cluster]))


def _limits_grid(entry: EntryInfo) -> bool:
    return bool(entry.cluster or entry.max_grid or entry.blocks_per_program)


def at_most(term: Node, bound: int) -> Node:
    """The test `term <= bound`, in each of the forms in which `applies` might state it: `4 * n <= 64 or n <= 16`."""
    solved: Node = FALSE
    match term:
        case Constant(value):
            return TRUE if not isinstance(value, int) or value <= bound else FALSE
        case Operation("+", (rest, Constant(int(added)))) | Operation("+", (Constant(int(added)), rest)):
            solved = at_most(rest, bound - added)
        case Operation("-", (rest, Constant(int(taken)))):
            solved = at_most(rest, bound + taken)
        case Operation("*", (rest, Constant(int(times)))) | Operation("*", (Constant(int(times)), rest)) if times > 0:
            solved = at_most(rest, bound // times)
        case Operation("//", (rest, Constant(int(divisor)))) if divisor > 0:
            solved = at_most(rest, (bound + 1) * divisor - 1)
        case Operation("ceil_div", (rest, Constant(int(divisor)))) if divisor > 0:
            solved = at_most(rest, bound * divisor)
        case Operation("%", (_, Constant(int(modulus)))) if 0 < modulus <= bound + 1:
            return TRUE
        case Operation("min" | "max" as extreme, items) if len(items) > 1:
            solved = (any_of if extreme == "min" else all_of)(at_most(item, bound) for item in items)
        case Operation("if", (test, then, otherwise)):
            first, second = at_most(then, bound), at_most(otherwise, bound)
            return first if first == second else any_of([all_of([test, first]), all_of([negate(test), second])])
    return any_of([solved, Operation("<=", (term, Constant(bound)))])


def _sizes(kernel: Launch, scope: Scope) -> _Sizes:
    return _Sizes(tuple([_size(each, scope) for each in kernel.block]), _size(kernel.shared_bytes, scope))


def _size(expression: Expression, scope: Scope) -> int | Node:
    """One that fails, or is no number, counts as 0: selection reports that, if it ever comes to this launch."""
    value = _value(expression, scope)
    if isinstance(value, Unknown):
        return residual(expression, scope, is_test=False)
    return value if isinstance(value, int) else 0


def _value(expression: Expression, scope: Scope) -> object:
    try:
        return expression.value(scope)
    except ExpressionError:
        return None


def _term(size: int | Node) -> Node:
    return Constant(size) if isinstance(size, int) else size


def _known(sizes: Sequence[int | Node]) -> tuple[int, ...]:
    """The sizes if all are numbers; else none."""
    numbers = tuple([size for size in sizes if isinstance(size, int)])
    return numbers if len(numbers) == len(sizes) else ()


def _spelt(placeholder: Expression, scope: Scope) -> str | None:
    try:
        return (
            spell_values([placeholder], [value])[0] if type(value := placeholder.value(scope)) is not Unknown else None
        )
    except ExpressionError:
        return None


def _has_key(kernel: Launch, config: Config, scope: Scope, key: Key) -> Node:
    """Where the `${...}` that are still unknown have a key's values. A key does not tell 1 from "1"."""
    tests = []
    for placeholder, text in zip(kernel.placeholders(config), key, strict=True):
        if _spelt(placeholder, scope) is None:
            number = type_plain(text)
            values = (text, number) if type(number) is int else (text,)
            tests.append(Operation("in", (residual(placeholder, scope, is_test=False), Constant(values))))
    return all_of(tests)
