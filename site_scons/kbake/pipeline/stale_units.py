"""Brings the units of a package whose stamps no longer hold up to date. An idle build does not load this module."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import TypeVar

from kbake.archive.packing import NotInStore, SolverPart, make_segments, write_archive
from kbake.backends.compiler import Product, Step
from kbake.execute.generators import printing_step
from kbake.model.digest import sha256
from kbake.model.errors import KbakeError, Mistakes
from kbake.model.job import Job
from kbake.model.lazy import locked_property
from kbake.pipeline import ledger
from kbake.pipeline.archive_file import ArchiveFile
from kbake.pipeline.folders import Folders
from kbake.pipeline.job_runner import JobRunner, StaleJob, side_file_folder
from kbake.pipeline.planned_unit import PlannedUnit
from kbake.pipeline.planner import Planner, without_cycle_collection
from kbake.pipeline.project import Project
from kbake.pipeline.report import FoundStale, Planned
from kbake.pipeline.run import Run
from kbake.pipeline.services import Services
from kbake.pipeline.stamps import Stamps, UnitId
from kbake.pipeline.unit import Unit
from kbake.pipeline.work import Steps, in_background
from kbake.plan.findings import NO_FINDINGS, Findings
from kbake.plan.plan import Plan
from kbake.store.memo import Records

# Damage is found one layer at a time: a block, then a solver's plan, then its objects.
_ROUNDS = 6

T = TypeVar("T")


class _Lost(Exception):
    def __init__(self, jobs: Sequence[StaleJob], units: Sequence[Unit]) -> None:
        self.jobs = jobs
        self.units = units
        """The units that have to be finished again."""


class StaleUnits:
    def __init__(
        self,
        project: Project,
        stamps: Stamps,
        run: Run,
        services: Services,
        records: Records,
        folders: Folders,
        planner: Planner,
    ) -> None:
        self._project = project
        self._stamps = stamps
        self._run = run
        self._services = services
        self._records = records
        self._folders = folders
        self._planner = planner
        self._planned: dict[UnitId, Unit] = {}
        self._lock = threading.RLock()
        run.on_close(lambda: self.save_ledgers([unit for unit in self._planned.values() if unit.ledger_is_behind]))

    def plan(self, units: Iterable[Unit]) -> None:
        """Plans the units that have no plan, and finds their stale jobs. Every mistake in them is raised together."""
        mistakes = Mistakes()
        with self._lock, without_cycle_collection():
            for unit in sorted((unit for unit in units if not unit.latest_plan), key=lambda unit: unit.id.solver):
                with mistakes.at():
                    unit.latest_plan = self._plan(unit.id)
                    self._planned[unit.id] = unit
        mistakes.check()

    def reopen_unless_packed(self, units: Iterable[Unit]) -> None:
        """Takes back the stamps of the units that packing would have to compile for, so that a dry run says so too."""
        self.plan(unpacked := [unit for unit in units if unit.latest_stamp and not self._has_segment(unit.id)])
        for unit in unpacked:
            if unit.planned.stale:
                unit.latest_stamp = None

    def offer_to_cache(self, unit: Unit, jobs: Iterable[int]) -> None:
        """Sends the results of those jobs that are fresh, because the cache may have been emptied since they ran."""
        self._services.offer([result.key for job in jobs if (result := unit.planned.results[job])])

    def stale_among(self, unit: Unit, jobs: Iterable[int]) -> list[StaleJob]:
        """`jobs` are numbers in the unit's first plan."""
        planned = unit.planned.rounds[0]
        return [StaleJob(planned, job) for job in jobs if job in planned.stale]

    def announce(self, requester: object, stale: Sequence[StaleJob]) -> None:
        """Counts jobs that the requester is going to run."""
        if stale:
            self._services.expect([requester])
        with self._lock:
            new = [each for each in stale if each.reason or each.serial not in each.unit.announced]
            for each in new:
                each.unit.announced.add(each.serial)
        self._run.console.expect(len(new))
        for planned, jobs in groupby(new, key=lambda each: each.unit):
            self._run.report.add(FoundStale(planned.unit.name, [each.serial for each in jobs]))

    def run(self, requester: object, stale: Sequence[StaleJob]) -> Steps[bool]:
        """Runs those of the jobs that still lack a result. Tells whether any did, or in a dry run would compile."""
        if not (stale := [each for each in stale if each.unit.is_pending(each.number)]):
            return False
        runner = yield from in_background(lambda: self._runner)
        if not self._run.mode.dry:
            for planned in {each.unit for each in stale}:
                self._planned[planned.unit].ledger_is_behind = True
            yield from runner.run(requester, stale)
            return True
        compiling = yield from runner.preview(stale)
        for label in (each.unit.label(each.number) for each in compiling):
            self._run.console.preview(f"would compile {label.title}: {label.reason}")
        return bool(compiling)

    def replan_until_stable(self, requester: object, units: Sequence[Unit]) -> Steps[bool]:
        """Plans units again with what their jobs have shown, and runs the jobs that this adds, until nothing changes.

        It tells whether any job ran, or in a dry run would compile.
        """
        busy = False
        while stale := (yield from in_background(partial(self._revise, units))):
            self.announce(requester, stale)
            busy |= yield from self.run(requester, stale)
            if busy and self._run.mode.dry:
                break
        return busy

    def audit(self, units: Sequence[Unit], share: float) -> Steps[None]:
        jobs = [
            StaleJob(each.planned, job) for each in units for job, result in enumerate(each.planned.results) if result
        ]
        runner = yield from in_background(lambda: self._runner)
        yield from runner.audit(jobs, share)

    def finish(self, unit: Unit) -> None:
        """Stamps a unit whose jobs all have their results, and remembers the stamp."""
        planned = unit.planned
        with without_cycle_collection():
            planned.check_args()
            unit.contents = planned.contents()
            unit.latest_stamp, inputs = planned.stamp(unit.contents), planned.deciding_inputs()
            self.save_ledgers([unit])
        # Side files are looked for job by job, so their unit is planned in every build too.
        has_side_files = any(each.has_side_files for each in planned.all_results())
        if inputs is not None and not any(each.volatile for each in inputs) and not has_side_files:
            paths = [path for each in planned.rounds for path in each.declared.paths]
            paths += [path for each in inputs for path in each.files.states]
            searches = [search for each in inputs for search in each.files.searches]
            searches += [search for each in planned.rounds for search in each.declared.searches]
            snapshot = self._project.snapshot
            present = snapshot.inputs(paths, searches)
            # Another unit's job may have noticed an edit since these jobs ran. The stamp must not vouch for that.
            if not any(snapshot.first_change(each.files) for each in inputs):
                self._stamps.put(unit.id, unit.stamp, present)

    def save_ledgers(self, units: Iterable[Unit]) -> None:
        for unit in units:
            planned, comparison = unit.planned, unit.planned.comparison
            if unit.ledger_is_behind or len(comparison.entries) != len(planned.results) + len(
                planned.dropped_serials()
            ):
                unit.ledger_is_behind = False
                updated = ledger.updated(comparison, planned.facts, planned.job_states())
                self._records.put(f"{unit.id.name}.ledger", updated)
            for key in comparison.long_unused:
                self._run.store.mark_used(key)

    def pack(self, archive: ArchiveFile, units: Sequence[Unit]) -> Steps[None]:
        """Prepares the archive's file."""
        return self._with_repair(archive, partial(self._write, archive, units))

    def code(self, planned: PlannedUnit, job: int) -> Steps[tuple[str, bytes]]:
        """The hash and the bytes of a finished job's object."""

        def read() -> tuple[str, bytes]:
            result = planned.results[job]
            product = result and self._run.store.get(result.key, Product)
            if result and product and sha256(product.code) == result.sha256:
                return result.sha256, product.code
            raise _Lost([_lost(planned, job)], ())

        return self._with_repair(planned, read)

    def listed_plan(self, unit: Unit) -> Plan:
        """The unit's plan alone, which needs no compiler."""
        with self._lock, without_cycle_collection():
            plan = self._planner.plan(unit.id.solver, unit.id.arch)[0]
        plan.check_is_whole()
        return plan

    def _with_repair(self, requester: object, read_store: Callable[[], T]) -> Steps[T]:
        """Calls the function until the store has all that it needs. The jobs of what is lost run again."""
        for _ in range(_ROUNDS):
            try:
                return (yield from in_background(read_store))
            except _Lost as lost:
                stale, units = lost.jobs, lost.units
            self.announce(requester, stale)
            yield from self.run(requester, stale)
            yield from self.replan_until_stable(requester, units)
            for unit in units:
                yield from in_background(partial(self.finish, unit))
        raise KbakeError(f"entries keep vanishing from {self._run.store.folder}; check the disk, and build again")

    def _has_segment(self, unit: UnitId) -> bool:
        """Whether the store still has what the unit was last packed into."""
        keys = self._records.get(f"{unit.name}.segment", tuple[str, ...])
        return bool(keys and all(map(self._run.store.has, keys)))

    @locked_property
    def _runner(self) -> JobRunner:
        executor = self._services.executor(self._project)
        return JobRunner(self._run, self._services, executor, self._project.toolbox, self._folders)

    def _revise(self, units: Sequence[Unit]) -> list[StaleJob]:
        """The jobs that must run before the units' plans can be known to be final."""
        stale: list[StaleJob] = []
        with self._lock, without_cycle_collection():
            for unit in units:
                planned = unit.planned
                while not any(map(planned.is_pending, planned.stale)) and (findings := planned.new_findings()):
                    planned = unit.latest_plan = self._plan(unit.id, findings, planned)
                    plan = planned.plan
                    self._run.report.add(
                        Planned(unit.id.name, plan.target_count, len(plan.jobs), planned.dropped_serials())
                    )
                    for warning in plan.warnings:
                        self._run.report.warn(warning)
                stale += [StaleJob(planned, job) for job in planned.stale if planned.is_pending(job)]
        return stale

    def _plan(self, unit: UnitId, findings: Findings = NO_FINDINGS, previous: PlannedUnit | None = None) -> PlannedUnit:
        plan, declared = self._planner.plan(unit.solver, unit.arch, findings)
        generated = {job.language for job in plan.jobs if job.generator}
        facts = {
            language: self._stamps.facts(language, unit.arch, generated=language in generated)
            for language in sorted({job.language for job in plan.jobs})
        }
        comparison = ledger.compare(
            self._records.get(f"{unit.name}.ledger", ledger.Ledger),
            plan,
            facts,
            self._project.snapshot,
            self._run.store,
            lambda job: os.path.isdir(side_file_folder(self._folders, unit.package, plan, job)),
        )
        compilers = {language: self._project.toolbox.compiler(language, unit.arch.target) for language in facts}

        def recipe(job: Job) -> list[Step]:
            return [*printing_step(job), *compilers[job.language].recipe(job)]

        return PlannedUnit(unit, plan, declared, facts, comparison, recipe, findings, previous)

    def _write(self, archive: ArchiveFile, units: Sequence[Unit]) -> None:
        store, stamps = self._run.store, {unit.id.solver: unit.stamp for unit in units}
        parts = [
            SolverPart(each.id.solver, each.stamp.contents_digest, each.stamp.objects, each.contents) for each in units
        ]

        def write(path: str) -> None:
            write_archive(path, archive.manifest(stamps), segments, store)
            archive.check_budget(path, {solver: segment.packed_bytes for solver, segment in segments.items()})

        try:
            segments = make_segments(parts, store)
            archive.output.prepare(archive.context(stamps), write)
        except NotInStore as lack:
            self.plan(lacking := [unit for unit in units if unit.id.solver in (*lack.unplanned, *lack.lost_jobs)])
            plans = [unit.planned for unit in lacking]
            jobs = [StaleJob(each, job) for each in plans for job in each.stale if not each.results[job]]
            jobs += [_lost(each, job) for each in plans for job in lack.lost_jobs.get(each.unit.solver, ())]
            raise _Lost(jobs, lacking) from None
        for unit in units:
            unit.contents, segment = None, segments[unit.id.solver]
            if self._records.get(name := f"{unit.id.name}.segment", tuple[str, ...]) != (segment.key, *segment.members):
                self._records.put(name, (segment.key, *segment.members))


def _lost(planned: PlannedUnit, job: int) -> StaleJob:
    planned.results[job] = None
    return StaleJob(planned, job, "its object in the store was missing or damaged")
