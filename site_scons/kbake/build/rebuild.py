"""Brings the units of a package whose stamps no longer hold up to date. An idle build does not load this module."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby

from kbake.archive.contents import Contents
from kbake.archive.packing import NotInStore, SolverPart, make_segments, write_archive
from kbake.backends.compiler import Product, Step
from kbake.build import ledger
from kbake.build.archive_file import ArchiveFile
from kbake.build.folders import Folders
from kbake.build.job_runner import JobRunner, StaleJob, side_file_folder
from kbake.build.planned_unit import PlannedUnit
from kbake.build.planner import Planner, without_cycle_collection
from kbake.build.project import Project
from kbake.build.report import FoundStale, Planned
from kbake.build.run import Run
from kbake.build.services import Services
from kbake.build.stamps import Stamp, Stamps, Unit
from kbake.build.work import Steps, in_background
from kbake.execute.generators import printing_step
from kbake.model.digest import sha256
from kbake.model.errors import KbakeError, Mistakes
from kbake.model.job import Job
from kbake.model.lazy import locked_property
from kbake.plan.findings import NO_FINDINGS, Findings
from kbake.plan.plan import Plan
from kbake.store.memo import Records

# Damage is found one layer at a time: a block, then a solver's plan, then its objects.
_ROUNDS = 6
_LOST = "its object in the store was missing or damaged"


class Rebuild:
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
        self.units: dict[Unit, PlannedUnit] = {}
        self._project = project
        self._stamps = stamps
        self._run = run
        self._services = services
        self._records = records
        self._folders = folders
        self._planner = planner
        self._contents: dict[Unit, Contents] = {}
        self._unsaved: set[Unit] = set()
        """The units whose ledgers are behind."""
        self._announced: set[tuple[Unit, int]] = set()
        self._lock = threading.RLock()
        run.on_close(lambda: self.save_ledgers(list(self._unsaved)))

    def plan(self, units: Iterable[Unit]) -> list[PlannedUnit]:
        """Plans the units, and finds their stale jobs. Every mistake in them is raised together."""
        mistakes, units = Mistakes(), list(units)
        with self._lock, without_cycle_collection():
            for unit in sorted((unit for unit in units if unit not in self.units), key=lambda unit: unit.solver):
                with mistakes.at():
                    self.units[unit] = self._plan(unit)
        mistakes.check()
        return [self.units[unit] for unit in units]

    def share(self, unit: Unit, all_units: Sequence[Unit], shard: tuple[int, int] | None) -> range:
        """The unit's jobs that this build is to do.

        Shard I of N gets every Nth job of all the units, fresh or not, in an order that only the declarations decide.
        """
        jobs = len(self.units[unit].results)
        if not shard:
            return range(jobs)
        number, shards = shard
        earlier = [each for each in all_units if (each.solver, each.name) < (unit.solver, unit.name)]
        return range((number - 1 - sum(len(self.units[each].results) for each in earlier)) % shards, jobs, shards)

    def offer_to_cache(self, unit: Unit, jobs: Iterable[int]) -> None:
        """Sends the results of those jobs that are fresh, because the cache may have been emptied since they ran."""
        results = filter(None, map(self.units[unit].results.__getitem__, jobs))
        self._services.offer([result.key for result in results])

    def stale_among(self, unit: Unit, jobs: Iterable[int]) -> list[StaleJob]:
        """`jobs` are numbers in the unit's first plan."""
        planned = self.units[unit].rounds[0]
        return [StaleJob(planned, job) for job in jobs if job in planned.stale]

    def announce(self, user: object, stale: Sequence[StaleJob]) -> None:
        """Counts jobs that `user` is going to run."""
        if stale:
            self._services.expect([user])
        with self._lock:
            new = [each for each in stale if each.reason or (each.unit.unit, each.serial) not in self._announced]
            self._announced.update((each.unit.unit, each.serial) for each in new)
        self._run.console.expect(len(new))
        for planned, jobs in groupby(new, key=lambda each: each.unit):
            self._run.report.add(FoundStale(planned.unit.name, [each.serial for each in jobs]))

    def run(self, user: object, stale: Sequence[StaleJob]) -> Steps[bool]:
        """Runs those of the jobs that still lack a result. Tells whether any did, or in a dry run would compile."""
        if not (stale := [each for each in stale if each.unit.is_pending(each.number)]):
            return False
        runner = yield from in_background(lambda: self._runner)
        if not self._run.mode.dry:
            self._unsaved.update(each.unit.unit for each in stale)
            yield from runner.run(user, stale)
            return True
        compiling = yield from runner.preview(stale)
        for label in (each.unit.label(each.number) for each in compiling):
            self._run.console.preview(f"would compile {label.title}: {label.reason}")
        return bool(compiling)

    def settle(self, user: object, units: Sequence[Unit]) -> Steps[bool]:
        """Plans units again with what their jobs have shown, and runs the jobs that this adds, until nothing changes.

        It tells whether any job ran, or in a dry run would compile.
        """
        busy = False
        while stale := (yield from in_background(partial(self._revise, units))):
            self.announce(user, stale)
            busy |= yield from self.run(user, stale)
            if busy and self._run.mode.dry:
                break
        return busy

    def audit(self, units: Sequence[Unit], share: float) -> Steps[None]:
        planned = [self.units[unit] for unit in units]
        jobs = [StaleJob(each, job) for each in planned for job, result in enumerate(each.results) if result]
        runner = yield from in_background(lambda: self._runner)
        yield from runner.audit(jobs, share)

    def finish(self, unit: Unit) -> Stamp:
        """Takes stock of a unit whose jobs all have their results, and remembers it."""
        planned = self.units[unit]
        with without_cycle_collection():
            planned.check_args()
            contents = self._contents[unit] = planned.contents()
            stamp, inputs = planned.stamp(contents), planned.deciding_inputs()
            self.save_ledgers([unit])
        # Side files are looked for job by job, so their unit is planned in every build too.
        has_side_files = any(each.has_side_files for each in planned.all_results())
        if inputs is not None and not any(each.volatile for each in inputs) and not has_side_files:
            paths = [path for each in planned.rounds for path in each.declared_paths]
            paths += [path for each in inputs for path in each.files.states]
            searches = [search for each in inputs for search in each.files.searches]
            snapshot = self._project.snapshot
            present = snapshot.inputs(paths, searches)
            # Another unit's job may have noticed an edit since these jobs ran. The stamp must not vouch for that.
            if not any(snapshot.first_change(each.files) for each in inputs):
                self._stamps.put(unit, stamp, present)
        return stamp

    def save_ledgers(self, units: Iterable[Unit]) -> None:
        for unit in units:
            planned = self.units[unit]
            comparison = planned.comparison
            if unit in self._unsaved or len(comparison.entries) != len(planned.results) + len(
                planned.dropped_serials()
            ):
                self._unsaved.discard(unit)
                self._records.put(
                    f"{unit.name}.ledger", ledger.updated(comparison, planned.facts, planned.job_states())
                )
            for key in comparison.long_unused:
                self._run.store.mark_used(key)

    def has_segment(self, unit: Unit) -> bool:
        """Whether the store still has what the unit was last packed into."""
        keys = self._records.get(f"{unit.name}.segment", tuple[str, ...])
        return bool(keys and all(map(self._run.store.has, keys)))

    def pack(self, archive: ArchiveFile, stamps: dict[Unit, Stamp]) -> Steps[None]:
        """Prepares the archive's file. If the store has lost objects meanwhile, their jobs go back to be run."""
        for _ in range(_ROUNDS):
            try:
                yield from in_background(partial(self._write, archive, stamps))
                return
            except NotInStore as lack:
                units = [unit for unit in stamps if unit.solver in (*lack.unplanned, *lack.lost_jobs)]
                lost_jobs = lack.lost_jobs
            stale = []
            for planned in (yield from in_background(partial(self.plan, units))):
                stale += [StaleJob(planned, job) for job in planned.stale if not planned.results[job]]
                stale += [self._lost(planned, job) for job in lost_jobs.get(planned.unit.solver, ())]
            self.announce(archive, stale)
            yield from self.run(archive, stale)
            yield from self.settle(archive, units)
            for unit in units:
                stamps[unit] = yield from in_background(partial(self.finish, unit))
        raise KbakeError(f"entries keep vanishing from {self._run.store.folder}; check the disk, and build again")

    def code(self, planned: PlannedUnit, job: int) -> Steps[tuple[str, bytes]]:
        """The hash and the bytes of a finished job's object. If the store has lost it, the job runs again."""
        for _ in range(_ROUNDS):
            result = planned.results[job]
            product = result and self._run.store.get(result.key, Product)
            if result and product and sha256(product.code) == result.sha256:
                return result.sha256, product.code
            self.announce(planned, stale := [self._lost(planned, job)])
            yield from self.run(planned, stale)
        raise KbakeError(f"entries keep vanishing from {self._run.store.folder}; check the disk, and build again")

    def listed_plan(self, unit: Unit) -> Plan:
        """The unit's plan alone, which needs no compiler."""
        with self._lock, without_cycle_collection():
            plan = self._planner.plan(unit.solver, unit.arch)[0]
        plan.check_is_whole()
        return plan

    def check_kdb(self, units: Sequence[Unit], num_cu: int | None, name: str, path: str) -> None:
        """Runs MIOpen against a kernel DB. `units` are those of its arch that ask MIOpen."""
        from kbake.build.miopen_check import KernelDbCheck  # most projects have no such solver

        with self._lock:
            documents = [self._planner.document(unit.solver) for unit in units]
        check = KernelDbCheck(self._planner.miopen.asker, self._project, self._run, self._records)
        check.check(documents, units[0].arch, num_cu, name, path)

    @locked_property
    def _runner(self) -> JobRunner:
        executor = self._services.executor(self._project.snapshot, self._project.toolbox)
        return JobRunner(self._run, self._services, executor, self._project.toolbox, self._folders)

    def _lost(self, planned: PlannedUnit, job: int) -> StaleJob:
        planned.results[job] = None
        return StaleJob(planned, job, _LOST)

    def _revise(self, units: Sequence[Unit]) -> list[StaleJob]:
        """The jobs that must run before the units' plans can be known to be final."""
        stale: list[StaleJob] = []
        with self._lock, without_cycle_collection():
            for unit in units:
                planned = self.units[unit]
                while not any(map(planned.is_pending, planned.stale)) and (findings := planned.new_findings()):
                    planned = self.units[unit] = self._plan(unit, findings, planned)
                    plan = planned.plan
                    self._run.report.add(
                        Planned(unit.name, plan.target_count, len(plan.jobs), planned.dropped_serials())
                    )
                    for warning in plan.warnings:
                        self._run.report.warn(warning)
                stale += [StaleJob(planned, job) for job in planned.stale if planned.is_pending(job)]
        return stale

    def _plan(self, unit: Unit, findings: Findings = NO_FINDINGS, previous: PlannedUnit | None = None) -> PlannedUnit:
        plan, paths = self._planner.plan(unit.solver, unit.arch, findings)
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

        return PlannedUnit(unit, plan, paths, facts, comparison, recipe, findings, previous)

    def _write(self, archive: ArchiveFile, stamps: Mapping[Unit, Stamp]) -> None:
        store, by_solver = self._run.store, {unit.solver: stamp for unit, stamp in stamps.items()}
        parts = [SolverPart(u.solver, s.contents_digest, s.objects, self._contents.get(u)) for u, s in stamps.items()]
        segments = make_segments(parts, store)

        def write(path: str) -> None:
            write_archive(path, archive.manifest(by_solver), segments, store)
            archive.check_budget(path, {solver: segment.packed_bytes for solver, segment in segments.items()})

        archive.output.prepare(archive.context(by_solver), write)
        for unit in stamps:
            self._contents.pop(unit, None)
            keys = (segments[unit.solver].key, *segments[unit.solver].members)
            if self._records.get(f"{unit.name}.segment", tuple[str, ...]) != keys:
                self._records.put(f"{unit.name}.segment", keys)
