"""Finds out what a package needs done, before anything is compiled."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kbake.build.pack import Pack
from kbake.build.project import Project
from kbake.build.unit import Unit
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError, Mistakes, suggest
from kbake.model.naming import split_target_name

if TYPE_CHECKING:
    from kbake.plan.plan import Target


def survey(project: Project, archs: Sequence[Arch]) -> list[Pack]:
    """Plans the units that are not fresh. Every mistake in the project is raised together."""
    workspace = project.workspace
    packs = _survey_share(project, archs, *shard) if (shard := workspace.settings.shard) else _survey(project, archs)
    if workspace.outreach and not workspace.mode.read_only:
        workspace.outreach.catch_up(wait=not workspace.progress.total)
    return packs


def _survey_share(project: Project, archs: Sequence[Arch], number: int, shards: int) -> list[Pack]:
    """Deals the jobs out like cards, fresh or not, in an order that only the declarations decide."""
    from kbake.build.shard import PackShare, UnitShare

    workspace = project.workspace
    units: list[UnitShare] = []
    _visit_all(project, archs, lambda solver, arch: units.append(UnitShare(project, solver, arch)))
    for unit in sorted(units, key=lambda unit: (unit.solver, str(unit.arch.target))):
        expansion = unit.expand()
        plan = expansion.plan
        unit.share = range((number - 1 - workspace.dealt) % shards, len(plan.jobs), shards)
        workspace.dealt += len(plan.jobs)
        count(unit, plan.target_count, len(unit.share), unit.stale)
        for warning in plan.warnings:
            workspace.progress.warn(warning)
        if workspace.outreach:  # the cache may have been emptied since these were built
            workspace.outreach.offer([result.key for job in unit.share if (result := expansion.ledger.results[job])])
    return [PackShare(project, arch, [unit for unit in units if unit.arch == arch]) for arch in archs]


def _survey(project: Project, archs: Sequence[Arch]) -> list[Pack]:
    workspace = project.workspace
    units: dict[Arch, list[Unit]] = {arch: [] for arch in archs}

    def visit(solver: str, arch: Arch) -> None:
        units[arch].append(unit := Unit(project, solver, arch))
        if unit.stamp is None:
            unit.expand()

    _visit_all(project, archs, visit)
    packs = [Pack(project, arch, units[arch]) for arch in archs]
    for pack in packs:
        if not pack.is_fresh():
            pack.expand_lost_units()
    for unit in (unit for pack in packs for unit in pack.units):
        if unit.expansion:
            plan = unit.expansion.plan
            targets, jobs, warnings = plan.target_count, len(plan.jobs), tuple(plan.warnings)
        else:
            stamp = unit.finish()
            targets, jobs, warnings = stamp.summary["targets"], stamp.summary["jobs"], stamp.warnings
        count(unit, targets, jobs, unit.stale)
        for warning in warnings:
            workspace.progress.warn(warning)
    return packs


def count(unit: Unit, targets: int, jobs: int, stale: Iterable[int]) -> None:
    """Enters a unit's work in the report. For -n and -q, finds out which jobs would really compile."""
    workspace, pending = unit.workspace, list(stale)
    workspace.report.targets += targets
    workspace.report.jobs += jobs
    workspace.report.fresh += jobs - len(pending)
    workspace.progress.total += len(pending)
    if pending and workspace.mode.read_only:
        from concurrent.futures import ThreadPoolExecutor

        from kbake.remote.cache import READERS

        pool = ThreadPoolExecutor(workspace.mode.jobs + (READERS if workspace.settings.cache else 0))
        try:
            list(pool.map(unit.expand().settle_without_compiling, pending))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def target_names(project: Project, archs: Sequence[Arch]) -> list[str]:
    names: list[str] = []

    def visit(solver: str, arch: Arch) -> None:
        names.extend(name for name, _ in project.plan(solver, arch)[0].named_targets())

    _visit_all(project, archs, visit)
    return names


def find_target(project: Project, name: str, units: dict[tuple[str, Arch], Unit]) -> tuple[Unit, Target]:
    """The target of that name. `units` has those that are planned already, and gains this one's."""
    parts = split_target_name(name)
    assert parts
    solver, (arch,) = parts[0], project.archs([str(parts[1])])
    if solver not in (known := project.solvers()):
        raise KbakeError(f"no target {name}: there is no solver {solver!r}; {suggest(solver, known)}")
    if (solver, arch) not in units:
        units[solver, arch] = Unit(project, solver, arch)
    unit = units[solver, arch]
    for each, target in unit.expand().plan.named_targets():
        if each == name:
            return unit, target
    raise KbakeError(f"no target {name}; take a name from `scons list`, and pass the same variables to both")


def _visit_all(project: Project, archs: Sequence[Arch], visit: Callable[[str, Arch], None]) -> None:
    mistakes = Mistakes()
    with _without_cycle_collection():
        for solver in project.solvers():
            for arch in archs:
                with mistakes.at():
                    visit(solver, arch)
            project.forget(solver)
    mistakes.check()


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Planning makes millions of tuples and no cycles; the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # the plans last to the end
        if was_enabled:
            gc.enable()
