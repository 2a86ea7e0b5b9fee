"""One arch of a package, in the terms that `diff` and `report` need, whichever format holds it."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from kbake.archive import layout
from kbake.archive.index import Index
from kbake.archive.manifest import SolverSummary
from kbake.archive.origins import target_origins
from kbake.archive.reader import Archive
from kbake.archive.select import Request
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.expression import Scope, Value
from kbake.model.lazy import lazy_property
from kbake.model.lets import reads
from kbake.model.naming import target_name
from kbake.model.object_info import EntryInfo
from kbake.model.tool_version import ToolVersion

Pairs = tuple[tuple[str, Value], ...]
"""Named values in the order of their names, so that reordering a declaration changes nothing."""


class ObjectSummary(NamedTuple):
    sha256: str
    size: int
    entries: Mapping[str, EntryInfo]


class TargetKernel(NamedTuple):
    source: str
    object: ObjectSummary


class TargetSummary(NamedTuple):
    config: Mapping[str, Value]
    problem: Mapping[str, Value]
    """The values that are compiled in."""
    counts: tuple[int, ...]
    """The CU counts that it serves. A kernel DB or a kpack has none."""
    origin: str
    kernels: tuple[TargetKernel, ...]


class KernelKey(NamedTuple):
    """Names one kernel of one target. It stays the same from build to build, whatever the object's bytes."""

    config: Pairs
    problem: Pairs
    num_cu: int | None
    """Only where it is compiled in."""
    source: str
    number: int
    """Tells apart a target's kernels from one source."""


class RowKey(NamedTuple):
    """Names one tuning row, whichever config it gives."""

    donor: str
    num_cu: int | None
    problem: Pairs
    gpu: str = ""


class Choice(NamedTuple):
    config: Mapping[str, Value]
    origin: str


@dataclass(frozen=True)
class SolverInventory:
    """What one solver has on one arch. With no arguments, it stands for a solver that is not there."""

    targets: Sequence[TargetSummary] = ()
    name: Callable[[TargetSummary, int | None], str] = lambda target, num_cu: ""
    """A target's name at one of its CU counts; at the lowest for None."""
    compiles_num_cu: bool = False
    fields: frozenset[str] = frozenset()
    choices: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    """The values of each finite problem field."""
    applies: Callable[[Mapping[str, Value]], bool | None] = lambda problem: False
    applies_reads: frozenset[str] = frozenset()
    rows: Mapping[RowKey, Pairs] = field(default_factory=dict)
    """The config of each tuning row."""
    declaration: Mapping[str, object] = field(default_factory=dict)
    selects: Callable[[RowKey], Choice | None] = lambda row: None
    """What a row's problem gets on its device. It is None if that is nothing, or the row has an empty field."""

    @lazy_property
    def configs(self) -> dict[Pairs, Mapping[str, Value]]:
        return {sorted_pairs(target.config): target.config for target in self.targets}

    @lazy_property
    def problems(self) -> dict[Pairs, Mapping[str, Value]]:
        """The compiled-in values that have kernels."""
        return {sorted_pairs(target.problem): target.problem for target in self.targets}

    @lazy_property
    def kernels(self) -> dict[KernelKey, tuple[TargetSummary, ObjectSummary]]:
        found = {}
        for target in self.targets:
            config, problem = sorted_pairs(target.config), sorted_pairs(target.problem)
            count = target.counts[0] if self.compiles_num_cu else None
            seen: Counter[str] = Counter()
            for kernel in target.kernels:
                found[KernelKey(config, problem, count, kernel.source, seen[kernel.source])] = (target, kernel.object)
                seen[kernel.source] += 1
        return found

    @lazy_property
    def objects(self) -> dict[str, ObjectSummary]:
        return {kernel.object.sha256: kernel.object for target in self.targets for kernel in target.kernels}


class ArchInventory(NamedTuple):
    format: str
    name: str | None
    version: str | None
    arch: str
    size: int
    toolchain: Mapping[str, ToolVersion]
    settings: Mapping[str, object]
    solvers: Mapping[str, SolverSummary]
    fingerprints: Mapping[str, str]
    """A hash for each solver, where the format has them. Solvers with equal fingerprints have equal inventories."""
    read_solver: Callable[[str], SolverInventory]


def take_inventory(archive: Archive) -> ArchInventory:
    manifest = archive.manifest
    with archive.container.damage(layout.MANIFEST):
        solvers = {name: each._replace(sources=tuple(each.sources)) for name, each in manifest.solvers.items()}
        fingerprints = {name: manifest.members[each.index].sha256 for name, each in solvers.items()}
    variables = {f"{name}=": value for name, value in manifest.narrowed._asdict().items()}
    return ArchInventory(
        format=layout.FORMAT,
        name=archive.name,
        version=archive.version,
        arch=str(archive.arch.target),
        size=os.path.getsize(archive.path),
        toolchain=manifest.toolchain,
        settings={"license": manifest.license, "num_cu": manifest.num_cu, **manifest.profile._asdict(), **variables},
        solvers=solvers,
        fingerprints=fingerprints,
        read_solver=partial(_read_solver, archive),
    )


def sorted_pairs(values: Mapping[str, Value]) -> Pairs:
    return tuple(sorted(values.items()))


def _read_solver(archive: Archive, name: str) -> SolverInventory:
    index, arch = archive.read_index(name), archive.arch
    solver = index.solver

    def name_target(target: TargetSummary, num_cu: int | None) -> str:
        return target_name(name, arch.target, num_cu or min(target.counts), target.config, target.problem)

    def applies(problem: Mapping[str, Value]) -> bool | None:
        return solver.applies.holds(Scope(solver.lets, {**arch.values, **problem}))

    def selects(row: RowKey) -> Choice | None:
        try:
            solution = Request(archive, name, arch.target, row.num_cu, row.gpu, dict(row.problem)).best()
        except KbakeError:
            return None
        return Choice(solution.config, solution.origin)

    with archive.container.damage(f"the index of {name}"):
        return SolverInventory(
            targets=_targets(index, arch),
            name=name_target,
            compiles_num_cu=solver.compiles_num_cu,
            fields=frozenset(each.name for each in solver.problem),
            choices={each.name: each.values for each in solver.problem if not each.is_open},
            applies=applies,
            applies_reads=reads([solver.applies], solver.lets),
            rows={
                RowKey(row.donor, row.num_cu, fields, row.gpu): sorted_pairs(solver.named(row.config))
                for row in reversed(index.rows())  # of two with one key, the first is the one that is preferred
                for fields in [sorted_pairs(solver.known_fields(row.problem))]
            },
            declaration=solver.to_index(),
            selects=selects,
        )


def _targets(index: Index, arch: Arch) -> list[TargetSummary]:
    solver = index.solver
    objects = [
        ObjectSummary(stored.sha256, stored.size, info.entries)
        for stored, info in zip(index.objects(), index.object_infos, strict=True)
    ]
    kernels = [TargetKernel(job.sources[-1], objects[job.object]) for job in index.jobs]
    return [
        TargetSummary(
            solver.named(target.config),
            solver.known_fields(target.problem),
            target.counts,
            origin,
            tuple([kernels[job] for job in target.jobs]),
        )
        for target, origin in zip(index.targets, target_origins(index, arch), strict=True)
    ]
