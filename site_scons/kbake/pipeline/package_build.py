"""One package's way from its inputs to its files: plan, compile, pack, export and install.

Each stage is a generator of `Work`. It returns whether it did anything or, in a dry run, whether it would.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from kbake.formats.interface import Export, ExportOptions, Workspace
from kbake.libraries.registry import LIBRARIES
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.lazy import locked_property
from kbake.model.provided import Provided
from kbake.model.target import TargetId
from kbake.pipeline.archive_file import ArchiveFile
from kbake.pipeline.exports import declare_exports, makes_packages
from kbake.pipeline.folders import Folders
from kbake.pipeline.install import Installation
from kbake.pipeline.output import Output
from kbake.pipeline.project import Project
from kbake.pipeline.providers import Providers
from kbake.pipeline.report import Planned, Written
from kbake.pipeline.run import Run
from kbake.pipeline.settings import Settings
from kbake.pipeline.stamps import Stamps, UnitId
from kbake.pipeline.unit import State, Unit
from kbake.pipeline.work import Steps, in_background

if TYPE_CHECKING:
    from kbake.pipeline.job_runner import StaleJob
    from kbake.pipeline.stale_units import StaleUnits


class ArchPlan(NamedTuple):
    """What is known about one arch before anything is compiled."""

    archive: ArchiveFile
    units: Sequence[Unit]
    stale: Sequence[StaleJob]


class PackageBuild:
    def __init__(
        self,
        project: Project,
        run: Run,
        folders: Folders,
        settings: Settings,
        environ: Mapping[str, str],
        providers: Providers,
        solvers: Callable[[], Sequence[str]],
        open_stale_units: Callable[[Stamps], StaleUnits],
        workspace: Callable[[], AbstractContextManager[Workspace]],
    ) -> None:
        self.project = project
        self._package = project.spec.package
        self._run = run
        self._folders = folders
        self._settings = settings
        self._environ = environ
        self._find_solvers = solvers
        self._open_stale_units = open_stale_units
        self._providers = providers
        self._workspace = workspace
        self._stamps = Stamps(project, settings)
        self._units: dict[UnitId, Unit] = {}
        self._plans: dict[TargetId, ArchPlan] = {}
        self._outputs: dict[str, Output] = {}
        self._outdated: set[TargetId] = set()
        """The archs whose archives this build writes, or in a dry run would."""
        self._lock = threading.RLock()

    @locked_property
    def solvers(self) -> Sequence[str]:
        """The solvers to build.

        The list is empty if the variables leave this package out of a build that others are part of.
        """
        return self._find_solvers()

    @locked_property
    def stale_units(self) -> StaleUnits:
        return self._open_stale_units(self._stamps)

    def plan(self, wanted: Sequence[TargetId], targets: Sequence[TargetId], *, installing: bool = False) -> Steps[bool]:
        """Plans the wanted archs. `targets` are all the archs of the build."""
        if any(target not in self._plans for target in wanted):
            yield from in_background(partial(self._plan, wanted, targets, installing))
        return False

    def compile(self, target: TargetId) -> Steps[bool]:
        (_, units, stale), requester, is_dry = self._plans[target], (self._package.name, target), self._run.mode.dry
        busy = bool(stale) and (yield from self.stale_units.run(requester, stale))
        unfinished = [unit for unit in units if unit.state is not State.FINISHED]
        if unfinished and not self._settings.shard and not (is_dry and busy):
            busy |= yield from self.stale_units.replan_until_stable(requester, unfinished)
        if is_dry and busy:
            return True
        if self._settings.audit and not is_dry and units:
            yield from self.stale_units.audit(units, self._settings.audit)
        if unfinished:
            yield from in_background(partial(self._finish, unfinished))
        self._warn_of_variables([target])
        return busy

    def pack(self, target: TargetId) -> Steps[bool]:
        """Prepares the archive, if it is out of date, for `publish`."""
        if target not in self._plans:  # under -i, which goes on after an error
            raise KbakeError(f"{self._package.name} could not be planned for {target}")
        archive, units, _ = self._plans[target]
        if not units or _is_packed(archive, units):
            return False
        if not self._run.mode.dry and any(unit.state is not State.FINISHED for unit in units):
            raise KbakeError(f"not all jobs compiled for {target}, so its archive is left as it is")
        self._outdated.add(target)
        if not self._run.mode.dry:
            yield from self.stale_units.pack(archive, units)
        return True

    def export(self, path: str, targets: Sequence[TargetId]) -> Steps[bool]:
        """Prepares an exported file, if it is out of date, for `publish`. `targets` are all the archs of the build."""
        if not self.solvers:
            return False
        if not (export := next((each for each in self._exports(targets) if each.path == path), None)):
            raise KbakeError(f"an arch profile has changed, so that {path} is no longer made; start SCons again")
        if self._run.mode.dry and self._outdated.intersection(export.archs):
            return True
        inputs = [*map(self._archive_output, export.archs), *map(self._dist_output, export.inputs)]
        context, output = (export.facts, [each.state for each in inputs]), self._dist_output(path)

        def write(partial_path: str) -> None:
            with self._workspace() as workspace:
                export.write([each.path for each in inputs], partial_path, workspace)
            self._check(export, partial_path)

        if (is_stale := not output.is_fresh(context)) and not self._run.mode.dry:
            yield from in_background(partial(output.prepare, context, write))
        outdated = [each for each in export.companions if not self._dist_output(each.path).is_fresh(each.facts)]
        if (is_stale or outdated) and not self._run.mode.dry:
            yield from in_background(partial(self._deliver_companions, export))
        return is_stale or bool(outdated)

    def _check(self, export: Export, path: str) -> None:
        """Lets each provider that has planned a solver of the export's arch try the file."""
        archs = self.project.archs(export.archs[:1])
        solvers: dict[str, list[str]] = {}
        for unit in self.units(archs):
            if unit.stamp.provided:
                solvers.setdefault(unit.stamp.provided.section, []).append(unit.id.solver)
        for section, names in solvers.items():
            self._providers[section].check(list(map(self.project.document, names)), archs[0], export, path)

    def _deliver_companions(self, export: Export) -> None:
        """They are no nodes, since their names are known only after planning."""
        with self._lock:
            folder = os.path.dirname(self._dist_output(export.path).path)
            names = [os.path.basename(each.path) for each in export.companions]
            self._run.delivered.replace(folder, names, export.path)
            for each in export.companions:
                if not (output := self._dist_output(each.path)).is_fresh(each.facts):
                    output.prepare(each.facts, each.write)
                    self.publish(output.path)

    def publish(self, path: str) -> None:
        """Puts a file that has been prepared in its place."""
        if (output := self.output(path)).publish():
            self._run.report.add(Written(output.shown))

    def install(self, targets: Sequence[TargetId]) -> Steps[bool]:
        if not self.solvers:
            return False
        installation = self._installation()
        changes = yield from in_background(lambda: installation.changes(targets, self._exports(targets)))
        if self._run.mode.dry:
            if is_needed := bool(self._outdated or any(changes)):
                self._run.console.preview(f"would install {self._package.name} {self._package.version}")
            return is_needed
        yield from in_background(partial(installation.apply, changes))
        for path in changes.files:
            self._run.report.add(Written(self._folders.shown(path)))
        for path in changes.superseded:
            self._run.console.say(f"removed {self._folders.shown(path)}, of an earlier install")
        return any(changes)

    def output(self, path: str) -> Output:
        with self._lock:
            if path not in self._outputs:
                self._outputs[path] = Output(path, self._folders.shown(path), self.project.memo, self.project.snapshot)
                self._run.on_close(self._outputs[path].discard)
            return self._outputs[path]

    def units(self, archs: Sequence[Arch]) -> list[Unit]:
        ids = [UnitId(self._package.name, solver, arch) for arch in archs for solver in self.solvers]
        return [self._units.get(each) or self._units.setdefault(each, Unit(each)) for each in ids]

    def is_planned(self, target: TargetId) -> bool:
        return target in self._plans

    def _plan(self, wanted: Sequence[TargetId], targets: Sequence[TargetId], installing: bool) -> None:
        """Decides what is stale. Every mistake in the declarations is raised here, before any compile."""
        with self._lock:
            settings = self._settings
            if "all" in settings.arch and self.project.targets(settings.arch) != list(targets):
                raise KbakeError("the arch profiles have changed since arch=all was worked out; start SCons again")
            if settings.shard:  # its share is counted over all archs, in whichever order SCons comes to them
                wanted = targets
            archs = self.project.archs([target for target in wanted if target not in self._plans])
            if installing:
                self._installation()
            self._exports(targets)
            if not self._package.license and makes_packages(settings.format):
                self._run.report.warn("the packages state no licence; give KernelPackage one, as license='MIT'")
            units, needs_every_job = self.units(archs), settings.shard or settings.audit
            for unit in () if needs_every_job else units:
                unit.latest_stamp = unit.latest_stamp or self._stamps.get(unit.id)
            if changed := [unit for unit in units if unit.state is not State.FINISHED]:
                self.stale_units.plan(changed)
                if not needs_every_job:
                    self._finish([unit for unit in changed if unit.planned.is_final])
            for arch in archs:
                self._plan_arch(arch, self.units([arch]), units)

    def _plan_arch(self, arch: Arch, units: Sequence[Unit], all_units: Sequence[Unit]) -> None:
        output, shard = self._archive_output(arch.target), self._settings.shard
        archive = ArchiveFile(self._package, arch, output, self._settings, self.project.toolbox)
        if units and not _is_packed(archive, units):
            self.stale_units.reopen_unless_packed(units)
        stale: list[StaleJob] = []
        for unit in units:
            if unit.state is State.FINISHED:
                counts, warnings = (unit.stamp.summary.targets, unit.stamp.summary.jobs), unit.stamp.warnings
            else:
                plan, share = unit.planned.plan, _share(unit, all_units, shard)
                counts, warnings = (plan.target_count, len(share)), tuple(plan.warnings)
                stale += self.stale_units.stale_among(unit, share)
                if shard:
                    self.stale_units.offer_to_cache(unit, share)
            self._run.report.add(Planned(unit.id.name, *counts))
            for warning in warnings:
                self._run.report.warn(warning)
        if stale:
            self.stale_units.announce((self._package.name, arch.target), stale)
        self._plans[arch.target] = ArchPlan(archive, units, tuple(stale))

    def _finish(self, units: Sequence[Unit]) -> None:
        if self._settings.shard:
            self.stale_units.save_ledgers(units)  # a shard has too few results for a stamp
            return
        for unit in units:
            self.stale_units.finish(unit)

    def _warn_of_variables(self, targets: Sequence[TargetId]) -> None:
        options = self._export_options(targets)
        for warning in (warning for library in LIBRARIES for warning in library.warnings(options)):
            self._run.report.warn(warning)

    def _archive_output(self, target: TargetId) -> Output:
        return self.output(f"{self._folders.archives}/{self._package.archive_name(target)}")

    def _dist_output(self, path: str) -> Output:
        return self.output(f"{self._folders.dist}/{path}")

    def _export_options(self, targets: Sequence[TargetId]) -> ExportOptions:
        options = self.project.export_options(targets)
        provided: dict[TargetId, list[Provided]] = {}
        for unit in self.units(options.archs):
            if unit.latest_stamp and unit.latest_stamp.provided:
                provided.setdefault(unit.id.arch.target, []).append(unit.latest_stamp.provided)
        return options._replace(provided=provided)

    def _exports(self, targets: Sequence[TargetId]) -> list[Export]:
        return declare_exports(self._export_options(targets), self.project.snapshot)

    def _installation(self) -> Installation:
        return Installation(self._package, self.project.profiles, self._folders, self._settings, self._environ)


def _is_packed(archive: ArchiveFile, units: Sequence[Unit]) -> bool:
    are_finished = all(unit.state is State.FINISHED for unit in units)
    return are_finished and archive.is_fresh({unit.id.solver: unit.stamp for unit in units})


def _share(unit: Unit, all_units: Sequence[Unit], shard: tuple[int, int] | None) -> range:
    """The unit's jobs that this build is to do.

    Shard I of N gets every Nth job of all the units, fresh or not, in an order that only the declarations decide.
    """
    jobs = len(unit.planned.results)
    if not shard:
        return range(jobs)
    number, shards = shard
    earlier = [each for each in all_units if (each.id.solver, each.id.name) < (unit.id.solver, unit.id.name)]
    return range((number - 1 - sum(len(each.planned.results) for each in earlier)) % shards, jobs, shards)
