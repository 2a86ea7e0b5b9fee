"""What changed between two builds of a package. The records' fields are the JSON keys of docs/nightly.md."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from kbake.archive.inventory import ArchInventory, Choice, KernelKey, ObjectSummary, Pairs, RowKey, SolverInventory
from kbake.archive.losses import coverage_losses, tuning_losses
from kbake.archive.manifest import SolverSummary
from kbake.model.errors import KbakeError
from kbake.model.expression import Value

K = TypeVar("K")
T = TypeVar("T")


class Sides(NamedTuple, Generic[T]):
    """A value in each build; None where a build lacks it."""

    old: T | None
    new: T | None

    @property
    def change(self) -> str:
        return "added" if self.old is None else "removed" if self.new is None else "changed"


class BuildSummary(NamedTuple):
    format: str
    name: str | None
    version: str | None
    size: int


class ObjectChange(NamedTuple):
    change: str
    source: str
    targets: list[str]
    old: ObjectSummary | None
    new: ObjectSummary | None


class RowChange(NamedTuple):
    change: str
    problem: Mapping[str, Value]
    num_cu: int | None
    gpu: str
    borrowed_from: str
    old: Choice | None
    new: Choice | None
    """These two have the row's config or, in the build that lacks the row, what its problem gets there."""


class Finding(NamedTuple):
    """One thing that has got worse."""

    arch: str
    solver: str
    words: str
    rows: tuple[RowChange, ...] = ()
    joint: str = " "
    """What stands before the words in a message."""

    def __str__(self) -> str:
        return f"{self.arch}{f': {self.solver}' * bool(self.solver)}{self.joint}{self.words}"


class SolverChange(NamedTuple):
    """`sources`, `configs`, `problems` and `tuning_rows` are by kind of change: "added", "removed" or "changed"."""

    solver: str
    change: str
    coverage: Sides[str]
    targets: Sides[int]
    object_bytes: Sides[int]
    packed_bytes: Sides[int]
    sources: Mapping[str, list[str]]
    configs: Mapping[str, list[Mapping[str, Value]]]
    problems: Mapping[str, list[Mapping[str, Value]]]
    tuning_rows: Mapping[str, int]
    tuning_models: Mapping[str, list[str]]
    """The GPU models that those rows name, by the same kinds."""
    tuning: list[RowChange]
    """The rows that differ, where both builds have the solver."""
    declaration: list[str]
    """The parts of the declaration that differ."""
    objects: list[ObjectChange]


class ArchChange(NamedTuple):
    arch: str
    change: str
    size: Sides[int]
    toolchain: Mapping[str, Sides[Mapping[str, object]]]
    settings: Mapping[str, Sides[object]]
    solvers: list[SolverChange]


class Diff(NamedTuple):
    old: BuildSummary
    new: BuildSummary
    changed: bool
    archs: list[ArchChange]
    """Every arch is listed, for its size. Below it, only what differs is."""
    lost_coverage: list[Finding]
    lost_tuning: list[Finding]


def compare(old: Mapping[str, ArchInventory], new: Mapping[str, ArchInventory]) -> Diff:
    before, after = summarise_build(old.values()), summarise_build(new.values())
    if before.format != after.format:
        raise KbakeError(
            f"the old build is in {before.format} format and the new one in {after.format}; give two of one format"
        )
    comparison = _Comparison()
    archs = [comparison.arch(arch, old.get(arch), new.get(arch)) for arch in sorted({*old, *new})]
    changed = any(arch.change != "same" for arch in archs)
    return Diff(before, after, changed, archs, comparison.lost_coverage, comparison.lost_tuning)


def summarise_build(archs: Iterable[ArchInventory]) -> BuildSummary:
    first, *rest = archs
    return BuildSummary(first.format, first.name, first.version, first.size + sum(each.size for each in rest))


class _Comparison:
    """Compares one solver at a time, so that only one is in memory, and gathers the losses on the way."""

    def __init__(self) -> None:
        self.lost_coverage: list[Finding] = []
        self.lost_tuning: list[Finding] = []

    def arch(self, arch: str, old: ArchInventory | None, new: ArchInventory | None) -> ArchChange:
        names = sorted({name for side in (old, new) if side for name in side.solvers})
        solvers = [solver for name in names if (solver := self._solver(arch, name, old, new))]
        size = Sides(old.size if old else None, new.size if new else None)
        if not new:
            self.lost_coverage.append(Finding(arch, "", "is gone"))
        if not (old and new):
            return ArchChange(arch, size.change, size, {}, {}, solvers)
        toolchain = _differences(*({name: tool.stated() for name, tool in s.toolchain.items()} for s in (old, new)))
        settings = _differences(old.settings, new.settings)
        change = "changed" if solvers or toolchain or settings else "same"
        return ArchChange(arch, change, size, toolchain, settings, solvers)

    def _solver(
        self, arch: str, name: str, old_arch: ArchInventory | None, new_arch: ArchInventory | None
    ) -> SolverChange | None:
        old, new = (side.solvers.get(name) if side else None for side in (old_arch, new_arch))
        before, after = _inventories(name, old_arch, new_arch)
        if old and new_arch:
            losses = coverage_losses(old.coverage, new.coverage if new else None, before, after)
            self.lost_coverage += (Finding(arch, name, loss) for loss in losses)
        changed_rows = _differences(before.rows, after.rows)
        tuning = {key: _row_change(key, before, after) for key in changed_rows} if old and new else {}
        if new and new.coverage != "not_applicable":
            removed: dict[Pairs, list[RowChange]] = defaultdict(list)
            for key, row in tuning.items():
                removed[key.problem] += [row] * (row.change == "removed")
            for words, problem, gpu in tuning_losses(before, after):
                rows_lost = tuple(row for row in removed[problem] if gpu in ("", row.gpu))
                self.lost_tuning.append(Finding(arch, name, words, rows_lost))

        def sides(figure: Callable[[SolverSummary], T]) -> Sides[T]:
            return Sides(figure(old) if old else None, figure(new) if new else None)

        rows = _by_change(changed_rows)
        change = SolverChange(
            solver=name,
            change=Sides(old, new).change,
            coverage=sides(lambda each: each.coverage),
            targets=sides(lambda each: each.targets),
            object_bytes=sides(lambda each: each.object_bytes),
            packed_bytes=sides(lambda each: each.packed_bytes),
            sources=_by_change(_differences(_source_hashes(old), _source_hashes(new))),
            configs=_added_and_removed(before.configs, after.configs),
            problems=_added_and_removed(before.problems, after.problems),
            tuning_rows={kind: len(keys) for kind, keys in rows.items()},
            tuning_models={kind: sorted({key.gpu for key in keys} - {""}) for kind, keys in rows.items()},
            tuning=list(tuning.values()),
            declaration=list(_differences(before.declaration, after.declaration)) if old and new else [],
            objects=list(_object_changes(before, after)),
        )
        groups = (change.sources, change.configs, change.problems, change.tuning_rows)
        differs = change.declaration or change.objects or any(any(group.values()) for group in groups)
        return change if differs or change.coverage.old != change.coverage.new else None


def _inventories(name: str, old: ArchInventory | None, new: ArchInventory | None) -> list[SolverInventory]:
    """The solver in each build. Where the fingerprints show that they are equal, neither is read."""
    same = old and new and name in old.fingerprints and old.fingerprints[name] == new.fingerprints.get(name)
    return [
        side.read_solver(name) if side and name in side.solvers and not same else SolverInventory()
        for side in (old, new)
    ]


def _row_change(row: RowKey, before: SolverInventory, after: SolverInventory) -> RowChange:
    old, new = (
        Choice(dict(side.rows[row]), "borrowed" if row.donor else "tuned") if row in side.rows else side.selects(row)
        for side in (before, after)
    )
    change = Sides(before.rows.get(row), after.rows.get(row)).change
    return RowChange(change, dict(row.problem), row.num_cu, row.gpu, row.donor, old, new)


def _source_hashes(solver: SolverSummary | None) -> dict[str, str]:
    return {source.path: source.sha256 for source in solver.sources} if solver else {}


def _object_changes(before: SolverInventory, after: SolverInventory) -> Iterator[ObjectChange]:
    """An object is changed where the same kernel has other bytes. A new kernel with known bytes adds none."""
    moves: dict[Sides[str], list[KernelKey]] = defaultdict(list)
    for key, (_, new) in after.kernels.items():
        if key in before.kernels:
            _, old = before.kernels[key]
            if old.sha256 != new.sha256:
                moves[Sides(old.sha256, new.sha256)].append(key)
    accounted = {sha256 for pair in moves for sha256 in pair} | (before.objects.keys() & after.objects.keys())
    for side in (after, before):
        for key, (_, found) in side.kernels.items():
            if found.sha256 not in accounted:
                moves[Sides(None, found.sha256) if side is after else Sides(found.sha256, None)].append(key)
    for hashes, keys in moves.items():
        side = after if hashes.new else before
        names = dict.fromkeys(side.name(target, None) for target, _ in map(side.kernels.__getitem__, keys))
        objects = (before.objects.get(hashes.old or ""), after.objects.get(hashes.new or ""))
        yield ObjectChange(hashes.change, keys[0].source, list(names), *objects)


def _differences(old: Mapping[K, T], new: Mapping[K, T]) -> dict[K, Sides[T]]:
    return {key: Sides(old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)}


def _by_change(differences: Mapping[K, Sides[T]]) -> dict[str, list[K]]:
    kinds = ("added", "removed", "changed")
    return {kind: [key for key, sides in differences.items() if sides.change == kind] for kind in kinds}


def _added_and_removed(old: Mapping[Pairs, T], new: Mapping[Pairs, T]) -> dict[str, list[T]]:
    """The empty config or problem is no news: it comes and goes with its solver."""
    return {
        "added": [value for key, value in new.items() if key and key not in old],
        "removed": [value for key, value in old.items() if key and key not in new],
    }
