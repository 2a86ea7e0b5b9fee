"""A solver's index, as it is read."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import msgpack

from kbake.model.expression import Value
from kbake.model.solver import Config, Pattern, Solver
from kbake.model.tuning import Tuned


class StoredObject(NamedTuple):
    sha256: str
    size: int
    entries: tuple[str, ...]
    place: tuple[str, int] | None
    """Its block and offset; None where the manifest has them, because another solver holds it."""


class StoredTarget(NamedTuple):
    config: Config
    problem: Pattern
    counts: tuple[int, ...]
    jobs: tuple[int, ...]


class StoredJob(NamedTuple):
    object: int
    language: str
    sources: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    recipe: bytes
    key: tuple[str, str] | None
    """Its name and arguments in MIOpen's kernel DB, where it came from a key list."""

    @property
    def steps(self) -> list[dict[str, Any]]:
        """The commands that made the object, to be run in the solver's folder."""
        return [{"argv": list(argv), "stdin": stdin} for argv, stdin in _unpack(self.recipe)]


class Index:
    def __init__(self, data: bytes) -> None:
        self._parts = parts = _unpack(data)
        self.solver = Solver.from_index(parts["solver"])
        self.counts: tuple[int, ...] = parts["num_cu"]
        self.configs: tuple[Config, ...] = parts["configs"]
        self.variants: dict[tuple[int, tuple[str, ...]], tuple[int, str]] = {
            each[:2]: each[2:] for each in parts["variants"]
        }
        self.object_count = len(parts["objects"])

    def object(self, number: int) -> StoredObject:
        sha256, size, entries = self._parts["objects"][number]
        place = self._parts["places"][number]
        return StoredObject(sha256.hex(), size, entries, place and (self._parts["blocks"][place[0]], place[1]))

    def objects(self) -> Iterator[StoredObject]:
        return map(self.object, range(self.object_count))

    def rows(self) -> Iterator[Tuned]:
        return map(self._row, range(len(self._parts["rows"])))

    def matching_rows(self, problem: Mapping[str, Value]) -> list[Tuned]:
        """The rows whose filled cells are the problem's, in order of precedence."""
        values = [problem[field.name] for field in self.solver.problem]
        numbers: list[int] = []
        for shape in self._shapes:
            pattern = tuple([value if filled else None for value, filled in zip(values, shape, strict=True)])
            numbers += self._by_pattern.get(pattern, ())
        return [self._row(number) for number in sorted(numbers)]

    @cached_property
    def resources(self) -> tuple[dict[str, dict[str, int]], ...]:
        """For each object, each entry point's registers, spills and memory."""
        return tuple(_unpack(self._parts["resources"]))

    @cached_property
    def targets(self) -> list[StoredTarget]:
        return [StoredTarget(self.configs[each[0]], *each[1:]) for each in _unpack(self._parts["targets"])]

    @cached_property
    def jobs(self) -> list[StoredJob]:
        return [StoredJob(*each[:7]) for each in _unpack(self._parts["jobs"])]

    def _row(self, number: int) -> Tuned:
        donor, num_cu, problem, config = self._parts["rows"][number]
        return Tuned(donor, num_cu, problem, self.configs[config])

    @cached_property
    def _by_pattern(self) -> dict[Pattern, list[int]]:
        numbers: dict[Pattern, list[int]] = {}
        for number, row in enumerate(self._parts["rows"]):
            numbers.setdefault(row[2], []).append(number)
        return numbers

    @cached_property
    def _shapes(self) -> set[tuple[bool, ...]]:
        partial = {tuple([value is not None for value in each]) for each in self._by_pattern if None in each}
        return partial | {(True,) * len(self.solver.problem)}


def _unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, use_list=False)
