"""A solver's index, as it is read. docs/archive-format.md describes each part.

An index may list a million targets, of which selection needs one. So an entry of a long list is checked when it is
used, and not when the index is opened.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import count
from typing import NamedTuple, TypeVar

import msgpack

from kbake.archive.neighbours import Neighbours
from kbake.archive.soundness import check_config, check_solver
from kbake.model.expression import Value
from kbake.model.lazy import lazy_property
from kbake.model.object_info import EntryInfo, ObjectInfo
from kbake.model.record import LazyList, decode
from kbake.model.solver import Config, Pattern, Solver
from kbake.model.tuning import Tuned

T = TypeVar("T")


class StoredObject(NamedTuple):
    sha256: str
    size: int
    entries: tuple[str, ...]
    place: tuple[str, int] | None
    """The object's block and offset; None where the manifest has them, because another solver holds it."""


class StoredTarget(NamedTuple):
    config: Config
    problem: Pattern
    counts: tuple[int, ...]
    jobs: tuple[int, ...]


class StoredCommand(NamedTuple):
    argv: tuple[str, ...]
    stdin: str | None


class StoredJob(NamedTuple):
    object: int
    language: str
    sources: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    packed_commands: bytes
    """`Index.commands` unpacks them."""
    key: tuple[str, str] | None
    """The job's name and arguments in a kernel DB, where it came from a key list or has a generator."""


class EntryPoint(NamedTuple):
    """The code that one variant of a kernel launches."""

    object: int
    entry: str
    """The entry point's name. It is empty where the declaration names none."""


# The records below mirror the file, where a number stands for an item of another list.


class _Row(NamedTuple):
    donor: str
    num_cu: int | None
    problem: Pattern
    config: int


class _Variant(NamedTuple):
    kernel: int
    values: tuple[str, ...]
    object: int
    entry: str


class _Object(NamedTuple):
    sha256: bytes
    size: int
    entries: tuple[str, ...]


class _Place(NamedTuple):
    block: int
    offset: int


class _Target(NamedTuple):
    config: int
    problem: Pattern
    counts: tuple[int, ...]
    jobs: tuple[int, ...]


class _Parts(NamedTuple):
    solver: Mapping[str, object]
    num_cu: tuple[int, ...]
    configs: LazyList[Config]
    rows: LazyList[_Row]
    variants: LazyList[_Variant]
    objects: LazyList[_Object]
    blocks: tuple[str, ...]
    places: LazyList[_Place | None]
    resources: bytes
    targets: bytes
    jobs: bytes
    # Format 1 has none of these.
    prebuilt: tuple[int, ...] = ()
    other_target: tuple[int, ...] = ()
    resources_version: int = 1
    resource_numbers: tuple[int, ...] | None = None
    attachments: Mapping[str, bytes] = {}
    row_models: tuple[str, ...] = ()


class Index:
    """`damage` gives the context that turns a fault in the data into an `ArchiveError` that names the file."""

    def __init__(self, data: bytes, damage: Callable[[], AbstractContextManager[None]]) -> None:
        self._damage = damage
        with damage():
            self._parts = parts = _unpack(_Parts, data)
            self.solver = Solver.from_index(parts.solver)
            check_solver(self.solver)
            if not parts.num_cu:
                raise ValueError("it lists no CU count")
            if len(parts.row_models) not in (0, len(parts.rows)):
                raise ValueError("it does not have a model for each row")
            self.variants: Mapping[tuple[int, tuple[str, ...]], EntryPoint] = _Variants(parts.variants, damage)
        self.counts = parts.num_cu
        self.attachments = parts.attachments
        self.object_count = len(parts.objects)
        self._prebuilt = frozenset(parts.prebuilt)
        self._other_target = frozenset(parts.other_target)
        self._entries: dict[int, Mapping[str, EntryInfo]] = {}
        """The `resources` that have been decoded, by their number."""

    @lazy_property
    def configs(self) -> tuple[Config, ...]:
        with self._damage():
            return tuple([check_config(self.solver, each) for each in self._parts.configs])

    def object(self, number: int) -> StoredObject:
        with self._damage():
            return self._located(self._parts.objects[number], self._parts.places[number])

    def objects(self) -> list[StoredObject]:
        with self._damage():
            return [self._located(*pair) for pair in zip(self._parts.objects, self._parts.places, strict=True)]

    def object_info(self, number: int) -> ObjectInfo:
        numbers = self._parts.resource_numbers
        with self._damage():
            resources = number if numbers is None else numbers[number]
            if resources not in self._entries:
                self._entries[resources] = self._resources[resources]
        entries, version = self._entries[resources], self._parts.resources_version
        return ObjectInfo(entries, version, number in self._prebuilt, number in self._other_target)

    @lazy_property
    def object_infos(self) -> list[ObjectInfo]:
        """What is known of each object, in the order of `objects`."""
        with self._damage():
            if len(self._parts.resource_numbers or self._resources) != self.object_count:
                raise ValueError("it does not describe each of its objects")
        return list(map(self.object_info, range(self.object_count)))

    def rows(self) -> list[Tuned]:
        return self._rows

    def matching_rows(self, problem: Mapping[str, Value]) -> list[Tuned]:
        """The rows whose filled cells are the problem's, in order of precedence."""
        values = [problem[field.name] for field in self.solver.problem]
        numbers: list[int] = []
        with self._damage():
            for shape in self._shapes:
                pattern = tuple([value if filled else None for value, filled in zip(values, shape, strict=True)])
                numbers += self._by_pattern.get(pattern, ())
            return self._numbered_rows(numbers)

    def nearest_rows(self, problem: Mapping[str, Value]) -> Iterator[list[Tuned]]:
        """The rows that `nearest` tries, in groups at one distance, the nearest first. Borrowed rows come last."""
        values = [problem[field.name] for field in self.solver.problem]
        with self._damage():
            for neighbours in self._neighbours:
                yield from map(self._numbered_rows, neighbours.search(values))

    @lazy_property
    def targets(self) -> list[StoredTarget]:
        with self._damage():
            return [
                StoredTarget(self.configs[config], problem, counts, jobs)
                for config, problem, counts, jobs in _unpack(LazyList[_Target], self._parts.targets)
            ]

    @lazy_property
    def jobs(self) -> list[StoredJob]:
        with self._damage():
            return list(_unpack(LazyList[StoredJob], self._parts.jobs))

    def commands(self, job: StoredJob) -> tuple[StoredCommand, ...]:
        """The commands that made a job's object, to be run in the solver's folder."""
        with self._damage():
            return _unpack(tuple[StoredCommand, ...], job.packed_commands)

    def _numbered_rows(self, numbers: list[int]) -> list[Tuned]:
        rows, configs = [(n, self._parts.rows[n]) for n in sorted(numbers)], self._parts.configs
        return [Tuned(*row[:3], check_config(self.solver, configs[row.config]), self._model(n)) for n, row in rows]

    def _model(self, row: int) -> str:
        return self._parts.row_models[row] if self._parts.row_models else ""

    @lazy_property
    def _neighbours(self) -> list[Neighbours]:
        """The search trees of the arch's own rows, and of the borrowed ones."""
        if not self.solver.nearest:
            return []
        rows, names = self._parts.rows, [field.name for field in self.solver.problem]
        own: list[tuple[int, Pattern]] = []
        borrowed: list[tuple[int, Pattern]] = []
        for donor, row in zip(rows.unchecked(str, "donor"), enumerate(rows.unchecked(Pattern, "problem")), strict=True):
            (borrowed if donor else own).append(row)
        return [Neighbours(self.solver.nearest, names, each) for each in (own, borrowed) if each]

    def _located(self, found: _Object, place: _Place | None) -> StoredObject:
        named_place = (self._parts.blocks[place.block], place.offset) if place else None
        return StoredObject(found.sha256.hex(), found.size, found.entries, named_place)

    @lazy_property
    def _resources(self) -> LazyList[Mapping[str, EntryInfo]]:
        return _unpack(LazyList[Mapping[str, EntryInfo]], self._parts.resources)

    @lazy_property
    def _rows(self) -> list[Tuned]:
        with self._damage():
            configs = self.configs
            return [Tuned(*row[:3], configs[row.config], self._model(n)) for n, row in enumerate(self._parts.rows)]

    @lazy_property
    def _by_pattern(self) -> dict[Pattern, list[int]]:
        numbers: dict[Pattern, list[int]] = {}
        for number, pattern in enumerate(self._parts.rows.unchecked(Pattern, "problem")):
            numbers.setdefault(pattern, []).append(number)
        return numbers

    @lazy_property
    def _shapes(self) -> set[tuple[bool, ...]]:
        """A mask for each way in which rows leave cells empty: which cells are filled."""
        partial = {tuple([value is not None for value in each]) for each in self._by_pattern if None in each}
        return partial | {(True,) * len(self.solver.problem)}


class _Variants(Mapping[tuple[int, tuple[str, ...]], EntryPoint]):
    """Entry points by a kernel's number and the values of its `${...}`."""

    def __init__(self, variants: LazyList[_Variant], damage: Callable[[], AbstractContextManager[None]]) -> None:
        self._variants = variants
        self._damage = damage
        keys = zip(variants.unchecked(int, "kernel"), variants.unchecked(tuple[str, ...], "values"), strict=True)
        self._numbers = dict(zip(keys, count()))

    def __getitem__(self, key: tuple[int, tuple[str, ...]]) -> EntryPoint:
        number = self._numbers[key]
        with self._damage():
            variant = self._variants[number]
        return EntryPoint(variant.object, variant.entry)

    def __contains__(self, key: object) -> bool:
        return key in self._numbers

    def __iter__(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


def _unpack(kind: type[T], data: bytes) -> T:
    return decode(kind, msgpack.unpackb(data, use_list=False))
