"""One arch of a package, in the terms that `diff` and `report` need. A solver's detail is read on request."""

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from kbake.archive import layout
from kbake.archive.reader import Archive
from kbake.model.expression import Scope, Value
from kbake.model.lets import reads
from kbake.model.naming import target_name
from kbake.model.record import as_plain

Pairs = tuple[tuple[str, Value], ...]
"""Named values in the order of their names, so that reordering a declaration changes nothing."""


class Slot(NamedTuple):
    """A place for an object. It stays the same from build to build, whatever the object's bytes."""

    config: Pairs
    problem: Pairs
    num_cu: int | None
    """Only where it is compiled in."""
    source: str
    number: int
    """Tells apart a target's kernels from one source."""


class Built(NamedTuple):
    sha256: str
    size: int
    entries: Mapping[str, Mapping[str, int]]


@dataclass
class Holdings:
    """What one solver has on one arch."""

    slots: dict[Slot, Built] = field(default_factory=dict)
    name: Callable[[Slot], str] = str
    configs: dict[Pairs, dict[str, Value]] = field(default_factory=dict)
    problems: dict[Pairs, dict[str, Value]] = field(default_factory=dict)
    """The compiled-in values that have kernels."""
    choices: dict[str, tuple[Value, ...]] = field(default_factory=dict)
    """The values of each finite problem field."""
    applies: Callable[[Mapping[str, Value]], bool | None] = bool
    applies_reads: frozenset[str] = frozenset()
    rows: dict[tuple[str, int | None, Pairs], Pairs] = field(default_factory=dict)
    declaration: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def objects(self) -> dict[str, Built]:
        return {built.sha256: built for built in self.slots.values()}


class Inventory(NamedTuple):
    format: str
    name: str | None
    version: str | None
    arch: str
    size: int
    toolchain: Mapping[str, Mapping[str, Any]]
    settings: Mapping[str, Any]
    solvers: Mapping[str, Mapping[str, Any]]
    """As in a manifest, and `fingerprint`: where two are equal, so are the holdings."""
    holdings: Callable[[str], Holdings]


def spills(figures: Mapping[str, int]) -> int:
    return figures.get("vgpr_spills", 0) + figures.get("sgpr_spills", 0)


def take_inventory(archive: Archive) -> Inventory:
    manifest: Any = as_plain(archive.manifest._replace(toolchain={}))
    manifest["toolchain"] = {name: tool.stated() for name, tool in archive.manifest.toolchain.items()}
    with archive.container.damage(layout.MANIFEST):
        settings = {key: manifest[key] for key in ("license", "num_cu")} | manifest["profile"]
        settings |= {f"{variable}=": value for variable, value in manifest["narrowed"].items()}
        solvers = {
            name: {**solver, "fingerprint": manifest["members"][solver["index"]]["sha256"]}
            for name, solver in manifest["solvers"].items()
        }
    identity = (layout.FORMAT, archive.name, archive.version, str(archive.arch.target))
    size = os.path.getsize(archive.path)
    return Inventory(*identity, size, manifest["toolchain"], settings, solvers, partial(_holdings, archive))


def _holdings(archive: Archive, name: str) -> Holdings:
    with archive.container.damage(f"the index of {name}"):
        # Not `archive.index`, which would keep every solver's in memory.
        index = archive.read_index(name)
        solver, lowest = index.solver, min(index.counts)

        def label(slot: Slot) -> str:
            config, problem = held.configs[slot.config], held.problems[slot.problem]
            return target_name(name, archive.arch.target, slot.num_cu or lowest, config, problem)

        def applies(values: Mapping[str, Value]) -> bool | None:
            return solver.applies.holds(Scope(solver.lets, {**archive.arch.values, **values}))

        held = Holdings(name=label, applies=applies, declaration=solver.to_index())
        held.applies_reads = reads([solver.applies], solver.lets)
        held.choices = {each.name: each.values for each in solver.problem if not each.is_open}
        configs = {config: _pairs(solver.named(config)) for config in index.configs}
        held.configs = {pairs: solver.named(config) for config, pairs in configs.items()}
        objects = [
            Built(each.sha256, each.size, {symbol: entry._asdict() for symbol, entry in info.entries.items()})
            for each, info in zip(index.objects(), index.object_infos, strict=True)
        ]
        for target in index.targets:
            fields = solver.known_fields(target.problem)
            held.problems[problem := _pairs(fields)] = fields
            count = target.counts[0] if solver.compiles_num_cu else None
            seen: Counter[str] = Counter()
            for job in map(index.jobs.__getitem__, target.jobs):
                source = job.sources[-1]
                held.slots[Slot(configs[target.config], problem, count, source, seen[source])] = objects[job.object]
                seen[source] += 1
        for row in index.rows():
            held.rows[row.donor, row.num_cu, _pairs(solver.known_fields(row.problem))] = configs[row.config]
    return held


def _pairs(values: Mapping[str, Value]) -> Pairs:
    return tuple(sorted(values.items()))
