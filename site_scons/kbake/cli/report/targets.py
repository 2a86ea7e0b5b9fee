"""The list of every target, and the list of those that spill."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from kbake.archive.inventory import ArchInventory, TargetSummary
from kbake.cli.changes import SHORT_HASH
from kbake.cli.report.coverage import State, tuning_of
from kbake.cli.report.markup import Html, tag
from kbake.cli.report.tables import Column, filter_words, size_column, table
from kbake.model.display import entry_name, pairs, peak_use


class _TargetRow(NamedTuple):
    solver: str
    arch: str
    num_cu: int | None
    config: str
    problem: str
    origin: str
    size: int
    vgprs: int | None
    sgprs: int | None
    spills: int | None
    lds: int | None
    entries: str
    objects: str
    name: str


_TARGET_COLUMNS = (
    *(Column("Solver", "name"), Column("Arch"), Column("CUs", "number")),
    *(Column("Config", "prose"), Column("Problem", "prose"), Column("Origin"), size_column("Size")),
    *(Column(heading, "number") for heading in ("VGPRs", "SGPRs", "Spills", "LDS bytes")),
    *(Column("Entry points", "name"), Column("Object", "prose"), Column("Target", "prose")),
)


class _SpillRow(NamedTuple):
    solver: str
    arch: str
    entry: str
    source: str
    vgprs: int
    sgprs: int
    scratch_bytes: int
    object: str
    target: str


_SPILL_COLUMNS = (
    *(Column("Solver", "name"), Column("Arch"), Column("Entry point", "name"), Column("Source", "name")),
    *(Column(heading, "number") for heading in ("Spilled VGPRs", "Spilled SGPRs", "Scratch bytes")),
    *(Column("Object"), Column("Used by target", "prose")),
)


class TargetLists:
    """Both lists come from one pass over the indexes, with one solver's in memory at a time."""

    def __init__(self, archs: Mapping[str, ArchInventory]) -> None:
        self._archs = archs
        self._targets: list[_TargetRow] = []
        self._spills: list[_SpillRow] = []
        self.tuning: dict[tuple[str, str], State] = {}
        """What the map shows of each solver on each arch."""
        for solver in sorted({name for arch in archs.values() for name in arch.solvers}):
            for arch in (arch for arch in archs.values() if solver in arch.solvers):
                inventory = arch.read_solver(solver)
                self.tuning[solver, arch.arch] = tuning_of(arch, solver, inventory)
                for target in inventory.targets:
                    names = {count: inventory.name(target, count) for count in target.counts or [None]}
                    self._targets += _target_rows(solver, arch.arch, target, names)
                    self._spills += _spill_rows(solver, arch.arch, target, names.values())
        self._spills.sort(key=lambda row: (-row.vgprs - row.sgprs, row.solver, row.arch, row.object, row.entry))
        self.spilling_kernels = len({(row.object, row.entry) for row in self._spills})

    def targets(self) -> list[Html]:
        if not self._targets:
            return [tag("p", "The build has no targets.")]
        help_text = tag(
            "p",
            "Filter by words, or by whole values as in ",
            tag("code", filter_words(solver=self._targets[0].solver, arch=self._targets[0].arch)),
            ". Where a target has several kernels, its size is their sum and its other figures are their largest.",
        )
        return [help_text, table("targets", "the targets", _TARGET_COLUMNS, self._targets)]

    def spills(self) -> Iterator[Html]:
        unknown = [arch for arch in self._archs if _is_nvidia(arch)]
        if self._spills:
            yield tag(
                "p",
                "These kernels need more registers than they may use, so the compiler has moved some elsewhere. "
                "The worst come first, with a row for each target that uses the object.",
            )
            yield table("spills", "the kernels that spill", _SPILL_COLUMNS, self._spills)
        elif len(unknown) < len(self._archs):
            yield tag("p", "No AMD kernel spills registers." if unknown else "No kernel spills registers.")
        if unknown:
            yield tag(
                "p", f"NVIDIA objects do not record their spills, so those of {', '.join(unknown)} are not known."
            )


def _target_rows(solver: str, arch: str, target: TargetSummary, names: Mapping[int | None, str]) -> list[_TargetRow]:
    objects = {kernel.object.sha256: kernel.object for kernel in target.kernels}.values()
    use = peak_use(entry for each in objects for entry in each.entries.values())
    if _is_nvidia(arch):
        use = use._replace(sgprs=None, spills=None)
    size = sum(each.size for each in objects)
    entries = ", ".join(entry_name(symbol) for each in objects for symbol in each.entries)
    hashes = ", ".join(each.sha256[:SHORT_HASH] for each in objects)
    config, problem = pairs(target.config), pairs(target.problem)
    return [
        _TargetRow(solver, arch, count, config, problem, target.origin, size, *use, entries, hashes, name)
        for count, name in names.items()
    ]


def _spill_rows(solver: str, arch: str, target: TargetSummary, names: Iterable[str]) -> Iterator[_SpillRow]:
    for source, found in {kernel.object.sha256: kernel for kernel in target.kernels}.values():
        for symbol, entry in found.entries.items():
            if entry.spills:
                figures = (entry.vgpr_spills, entry.sgpr_spills, entry.scratch_bytes)
                for name in names:
                    yield _SpillRow(solver, arch, entry_name(symbol), source, *figures, found.sha256[:SHORT_HASH], name)


def _is_nvidia(arch: str) -> bool:
    """A cubin records neither scalar registers nor spills."""
    return arch.startswith("sm_")
