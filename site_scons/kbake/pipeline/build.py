"""One build of all the packages that an SConstruct declares. It makes each part, and hands it what it uses."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from kbake.libraries.interface import Context
from kbake.model.errors import KbakeError
from kbake.pipeline.folders import Folders
from kbake.pipeline.named_targets import NamedTargets
from kbake.pipeline.package_build import PackageBuild
from kbake.pipeline.project import Project
from kbake.pipeline.providers import Providers
from kbake.pipeline.report import Asked, RanProgram
from kbake.pipeline.run import Mode, Run, SavedState
from kbake.pipeline.settings import Settings
from kbake.pipeline.spec import PackageSpec
from kbake.pipeline.stamps import Stamps
from kbake.pipeline.work import Steps, in_background

if TYPE_CHECKING:
    from kbake.pipeline.services import Services
    from kbake.pipeline.stale_units import StaleUnits


class Build:
    def __init__(
        self,
        specs: Sequence[PackageSpec],
        folders: Folders,
        settings: Settings,
        environ: Mapping[str, str],
        mode: Mode,
        saved: SavedState,
    ) -> None:
        self.run = Run(folders, mode, saved)
        self._specs = specs
        self._folders = folders
        self._settings = settings
        self._environ = environ
        self._saved = saved
        self._packages: dict[PackageSpec, PackageBuild] = {}
        self._named: dict[PackageSpec, NamedTargets] = {}
        self._misses: Counter[str] = Counter()
        self._started_services: Services | None = None
        self._lock = threading.RLock()
        if settings.shard and not settings.fills_cache:
            self.run.report.warn("shard= has no cache= to write to, so its results stay in this build folder")

    def package(self, spec: PackageSpec) -> PackageBuild:
        """Ask only once the package's inputs have been made."""
        with self._lock:
            if spec not in self._packages:
                project = self._project(spec)
                providers = Providers(partial(self._provider_context, project))
                self._packages[spec] = PackageBuild(
                    project,
                    self.run,
                    self._folders,
                    self._settings,
                    self._environ,
                    providers,
                    partial(self._solvers, project),
                    partial(self._stale_units, project, providers),
                    lambda: self._services().workspace(),
                )
            return self._packages[spec]

    def named_targets(self, spec: PackageSpec) -> NamedTargets:
        with self._lock:
            if spec not in self._named:
                self._named[spec] = NamedTargets(self.package(spec), self.run, partial(self._note_miss, spec))
            return self._named[spec]

    def begin(self) -> Steps[None]:
        if not (self.run.holds_folder or self.run.mode.dry):
            yield from in_background(self.run.begin)

    def save(self) -> Steps[None]:
        """Sends the uploads that are pending, and writes the records and the report."""
        if self._settings.fills_cache and self.run.is_building:
            yield from in_background(lambda: self._services().flush())
        self.run.save()

    def _project(self, spec: PackageSpec) -> Project:
        return Project(spec, self._settings, self._environ, *self._saved)

    def _solvers(self, project: Project) -> list[str]:
        spec, settings = project.spec, self._settings

        def elsewhere(specs: Sequence[PackageSpec] = self._specs) -> list[str]:
            return [name for other in specs if other != spec for name in self._project(other).solver_folders()]

        if kept := project.solvers(elsewhere, self.run.report.warn):
            return kept
        sharing = elsewhere([other for other in self._specs if other.standalone and spec.standalone])
        if set(sharing).intersection(settings.solver or sharing).difference(settings.exclude):
            self.run.report.warn(f"{spec.package.name} is left as it is: solver= or exclude= keeps none of its solvers")
            return []
        if lacking := [name for name in settings.solver if name not in project.solver_folders()]:
            raise KbakeError(project.no_such_solver(lacking[0]))
        raise KbakeError(f"no solver to build in {spec.kernels}; loosen solver= or exclude=")

    def _note_miss(self, spec: PackageSpec, name: str) -> bool:
        """Counts a package that lacks a named target. Tells whether another package has yet to look for it."""
        with self._lock:
            self._misses[name] += spec.standalone
            return spec.standalone and self._misses[name] < sum(other.standalone for other in self._specs)

    def _services(self) -> Services:
        from kbake.pipeline.services import Services  # an idle build needs none of the code that runs jobs

        with self._lock:
            if not self._started_services:
                self._started_services = Services(
                    self.run, self._settings, self._folders, self._environ, self._saved.records
                )
            return self._started_services

    def _stale_units(self, project: Project, providers: Providers, stamps: Stamps) -> StaleUnits:
        from kbake.pipeline.planner import Planner  # nor the code that plans and packs
        from kbake.pipeline.stale_units import StaleUnits

        planner = Planner(project, self._settings.configs, providers)
        return StaleUnits(project, stamps, self.run, self._services(), self._saved.records, self._folders, planner)

    def _provider_context(self, project: Project) -> Context:
        from kbake.execute.programs import Programs  # nor the code that runs programs

        run, settings, services = self.run, self._settings, self._services()

        def announce(text: str, questions: int, is_check: bool) -> None:
            run.console.note(f"kbake: {text}")
            run.report.add(Asked(questions, is_check))

        def ran(text: str) -> None:
            run.console.note(f"kbake: {text}")
            run.report.add(RanProgram())

        return Context(
            package=project.spec.package.name,
            variables=settings.variables,
            environ=self._environ,
            configs=settings.configs,
            source_dirs=project.spec.source_dirs,
            snapshot=project.snapshot,
            answers=(answers := services.answers(project)),
            toolbox=project.toolbox,
            programs=Programs(
                project.snapshot,
                answers,
                project.toolbox.environment,
                settings.variables.get("triton", ""),
                services.processes,
                services.scratch,
                ran,
            ),
            threads=services.local_threads,
            processes=services.processes,
            seconds=settings.seconds,
            scratch=services.scratch,
            kept_folder=lambda: self._folders.build if run.holds_folder else services.scratch(),
            announce=announce,
        )
