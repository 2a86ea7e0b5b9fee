"""One package's way from its inputs to its files: plan, compile, pack, export and install.

Each stage is a generator of `Work`. It returns whether it did anything or, in a dry run, whether it would.
"""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from kbake.build.archive_file import ArchiveFile
from kbake.build.exports import PACKAGE_FORMATS, declare_exports
from kbake.build.folders import Folders
from kbake.build.install import Installation
from kbake.build.kernel_dbs import DbDelivery, packaged_dbs, unreachable_kernels
from kbake.build.output import Output
from kbake.build.project import Project
from kbake.build.report import Planned, Written
from kbake.build.run import Run
from kbake.build.settings import Settings
from kbake.build.stamps import Stamp, Stamps, Unit
from kbake.build.work import Steps, in_background
from kbake.export.export import Export
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.lazy import locked_property
from kbake.model.miopen_use import MiopenUse
from kbake.model.target import TargetId
from kbake.store.memo import Records

if TYPE_CHECKING:
    from kbake.build.job_runner import StaleJob
    from kbake.build.rebuild import Rebuild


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
        records: Records,
        solvers: Callable[[], Sequence[str]],
        start_rebuild: Callable[[Stamps], Rebuild],
    ) -> None:
        self.project = project
        self._package = project.spec.package
        self._run = run
        self._folders = folders
        self._settings = settings
        self._environ = environ
        self._find_solvers = solvers
        self._start_rebuild = start_rebuild
        self._stamps = Stamps(project, settings)
        self._dbs = DbDelivery(self._package.name, folders.root, records, self.output)
        self._finished: dict[Unit, Stamp] = {}
        self._plans: dict[TargetId, ArchPlan] = {}
        self._outputs: dict[str, Output] = {}
        self._outdated: set[TargetId] = set()
        """The archs whose archives this build writes, or in a dry run would."""
        self._lock = threading.RLock()

    @locked_property
    def solvers(self) -> Sequence[str]:
        """Empty if the variables leave this package out of a build that others are part of."""
        return self._find_solvers()

    @locked_property
    def rebuild(self) -> Rebuild:
        return self._start_rebuild(self._stamps)

    def plan(self, wanted: Sequence[TargetId], targets: Sequence[TargetId], *, installing: bool = False) -> Steps[bool]:
        """Plans the wanted archs. `targets` are all the archs of the build."""
        if any(target not in self._plans for target in wanted):
            yield from in_background(partial(self._plan, wanted, targets, installing))
        return False

    def compile(self, target: TargetId) -> Steps[bool]:
        archive, units, stale = self._plans[target]
        busy = bool(stale) and (yield from self.rebuild.run((self._package.name, target), stale))
        unfinished = [unit for unit in units if unit not in self._finished]
        if unfinished and not self._settings.shard and not (self._run.mode.dry and busy):
            busy |= yield from self.rebuild.settle((self._package.name, target), unfinished)
        if self._run.mode.dry and busy:
            return True
        if self._settings.audit and not self._run.mode.dry and units:
            yield from self.rebuild.audit(units, self._settings.audit)
        if unfinished:
            yield from in_background(partial(self._finish, unfinished))
        for warning in unreachable_kernels(self._miopen_uses(target).values(), archive.arch, self._settings):
            self._run.report.warn(warning)
        return busy

    def pack(self, target: TargetId) -> Steps[bool]:
        """Prepares the archive, if it is out of date, for `publish`."""
        if target not in self._plans:  # under -i, which goes on after an error
            raise KbakeError(f"{self._package.name} could not be planned for {target}")
        archive, units, _ = self._plans[target]
        if not units:
            return False
        if all(unit in self._finished for unit in units):
            if archive.is_fresh({unit.solver: self._finished[unit] for unit in units}):
                return False
        elif not self._run.mode.dry:
            raise KbakeError(f"not all jobs compiled for {target}, so its archive is left as it is")
        self._outdated.add(target)
        if not self._run.mode.dry:
            yield from self.rebuild.pack(archive, {unit: self._finished[unit] for unit in units})
        return True

    def export(self, path: str, targets: Sequence[TargetId]) -> Steps[bool]:
        """Prepares an exported file, if it is out of date, for `publish`. `targets` are all the archs of the build."""
        if not self.solvers:
            return False
        by_format = self._exports(targets)
        if not (export := next((each for some in by_format.values() for each in some if each.path == path), None)):
            raise KbakeError(f"an arch profile has changed, so that {path} is no longer made; start SCons again")
        if self._run.mode.dry and self._outdated.intersection(export.archs):
            return True
        inputs = [self._archive_output(target) for target in export.archs]
        inputs += [self.output(f"{self._folders.dist}/{each}") for each in export.inputs]
        is_kdb = export in by_format.get("kdb", ())
        asking = self._miopen_uses(export.archs[0]) if is_kdb else {}
        context = (export.facts, [each.state for each in inputs], sorted(use.questions for use in asking.values()))
        output = self.output(f"{self._folders.dist}/{path}")

        def write(partial_path: str) -> None:
            with tempfile.TemporaryDirectory(dir=self._run.scratch()) as scratch:
                export.write([each.path for each in inputs], partial_path, scratch)
            if asking:
                self.rebuild.check_kdb(list(asking), export.num_cu, os.path.basename(path), partial_path)

        if (is_stale := not output.is_fresh(context)) and not self._run.mode.dry:
            yield from in_background(partial(output.prepare, context, write))
        if is_kdb:
            is_stale |= yield from self._deliver_dbs(export.archs[0], os.path.dirname(output.path))
        return is_stale

    def _deliver_dbs(self, target: TargetId, folder: str) -> Steps[bool]:
        delivery = (target, folder, packaged_dbs(self._miopen_uses(target).values()))
        if self._dbs.is_done(*delivery):
            return False
        if not self._run.mode.dry:
            yield from in_background(partial(self._dbs.deliver, *delivery, self.publish))
        return True

    def _miopen_uses(self, target: TargetId) -> dict[Unit, MiopenUse]:
        """Of the arch's finished units."""
        stamps = self._finished.copy().items()
        return {unit: stamp.miopen for unit, stamp in stamps if stamp.miopen and unit.arch.target == target}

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
        return [Unit(self._package.name, solver, arch) for arch in archs for solver in self.solvers]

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
            if not self._package.license and set(settings.format).intersection(PACKAGE_FORMATS):
                self._run.report.warn("the packages state no licence; give KernelPackage one, as license='MIT'")
            if settings.kdb_dir and "kdb" not in settings.format:
                self._run.report.warn("kdb_dir= has no effect, as no kernel DB is made; add kdb to format=")
            units = self.units(archs)
            if not (settings.shard or settings.audit):  # these two need every job, fresh or not
                self._finished |= {unit: stamp for unit in units if (stamp := self._stamps.get(unit))}
            if changed := [unit for unit in units if unit not in self._finished]:
                planned = self.rebuild.plan(changed)
                if not (settings.shard or settings.audit):
                    self._finish([each.unit for each in planned if each.is_final])
            for arch in archs:
                self._plan_arch(arch, [unit for unit in units if unit.arch == arch], units)

    def _plan_arch(self, arch: Arch, units: Sequence[Unit], all_units: Sequence[Unit]) -> None:
        archive = ArchiveFile(
            self._package, arch, self._archive_output(arch.target), self._settings, self.project.toolbox
        )
        stamps = {unit.solver: self._finished[unit] for unit in units if unit in self._finished}
        if len(stamps) < len(units) or (units and not archive.is_fresh(stamps)):
            # What the store has lost is compiled in the usual way, and not only once packing has missed it.
            lost = [unit for unit in units if unit in self._finished and not self.rebuild.has_segment(unit)]
            for planned in self.rebuild.plan(lost):
                if planned.stale:
                    del self._finished[planned.unit]
        stale: list[StaleJob] = []
        for unit in units:
            if stamp := self._finished.get(unit):
                counts, warnings = (stamp.summary.targets, stamp.summary.jobs), stamp.warnings
            else:
                plan, share = self.rebuild.units[unit].plan, self.rebuild.share(unit, all_units, self._settings.shard)
                counts, warnings = (plan.target_count, len(share)), tuple(plan.warnings)
                stale += self.rebuild.stale_among(unit, share)
                if self._settings.shard:
                    self.rebuild.offer_to_cache(unit, share)
            self._run.report.add(Planned(unit.name, *counts))
            for warning in warnings:
                self._run.report.warn(warning)
        if stale:
            self.rebuild.announce((self._package.name, arch.target), stale)
        self._plans[arch.target] = ArchPlan(archive, units, tuple(stale))

    def _finish(self, units: Sequence[Unit]) -> None:
        if self._settings.shard:
            self.rebuild.save_ledgers(units)  # a shard has too few results for a stamp
        else:
            self._finished |= {unit: self.rebuild.finish(unit) for unit in units}

    def _archive_output(self, target: TargetId) -> Output:
        return self.output(f"{self._folders.archives}/{self._package.archive_name(target)}")

    def _exports(self, targets: Sequence[TargetId]) -> dict[str, list[Export]]:
        archs = self.project.archs(targets)
        dbs = {target: [each.name for each in packaged_dbs(self._miopen_uses(target).values())] for target in targets}
        miopen = next((use.path for target in targets for use in self._miopen_uses(target).values()), "")
        return declare_exports(self._package, archs, self._settings, self._environ, self.project.snapshot, dbs, miopen)

    def _installation(self) -> Installation:
        return Installation(self._package, self.project.profiles, self._folders, self._settings, self._environ)
