"""Runs a list of stale jobs on the build's job slots, and tells the user and the report what becomes of each."""

import os
import random
from collections.abc import Sequence
from math import ceil
from typing import NamedTuple

from kbake.backends.toolbox import Toolbox
from kbake.execute.executor import Executor, JobFailed
from kbake.model.digest import sha256
from kbake.model.errors import JobsFailed, KbakeError
from kbake.model.job import SIDE_FILE_FOLDER, Job
from kbake.model.quantity import counted
from kbake.pipeline.folders import Folders
from kbake.pipeline.planned_unit import PlannedUnit
from kbake.pipeline.report import Audited, Failed, Ran, Written, shortened
from kbake.pipeline.run import Run
from kbake.pipeline.services import Services
from kbake.pipeline.work import Steps, Work, in_background, work_on
from kbake.plan.plan import Plan
from kbake.store.atomic import write_file

_SECONDS_TO_END = 10


class StaleJob(NamedTuple):
    unit: PlannedUnit
    number: int
    reason: str = ""
    """Why it has to run. It is empty for the reason that was found when the unit was planned."""

    @property
    def job(self) -> Job:
        return self.unit.plan.jobs[self.number]

    @property
    def entries(self) -> Sequence[str]:
        return self.unit.entries[self.number]

    @property
    def serial(self) -> int:
        return self.unit.serials[self.number]


class JobRunner:
    def __init__(self, run: Run, services: Services, executor: Executor, toolbox: Toolbox, folders: Folders) -> None:
        self._run = run
        self._services = services
        self._executor = executor
        self._toolbox = toolbox
        self._folders = folders

    def run(self, requester: object, stale: list[StaleJob]) -> Steps[None]:
        """`requester` is the name under which the cluster was told to expect these jobs."""
        mode, console, services = self._run.mode, self._run.console, self._services
        failures: list[str] = []

        def start() -> int:
            threads = services.threads_for(requester, (each.job for each in stale), self._toolbox)
            self._expect(stale)
            self._announce_compiles(stale)
            console.start()
            return threads

        def run_one(each: StaleJob) -> None:
            if failure := self._run_one(each):
                failures.append(failure)
                if mode.keep_going:
                    console.complain(f"kbake: {failure}")
                else:
                    work.stop()

        try:
            threads = yield from in_background(start)
            yield (work := self._stoppable(work_on(run_one, stale, mode.jobs, threads)))
            work.check()
        except KbakeError:
            yield from in_background(lambda: services.release(requester))
            raise
        if failures and not mode.keep_going:
            self._executor.scan_ahead.forget()
        yield from in_background(lambda: services.release(requester))
        if failures:
            raise JobsFailed(f"{counted(len(failures), 'job')} failed" if mode.keep_going else "\n".join(failures))

    def preview(self, stale: list[StaleJob]) -> Steps[list[StaleJob]]:
        """In a dry run, gives the jobs their results where nothing would compile, and returns the others."""

        def look_up(each: StaleJob) -> None:
            each.unit.results[each.number] = self._executor.look_up(each.job, each.entries)

        self._expect(stale)
        yield (work := self._stoppable(work_on(look_up, stale, 1, self._services.look_up_threads)))
        work.check()
        yield from in_background(self._services.flush)
        return [each for each in stale if not each.unit.results[each.number]]

    def audit(self, jobs: list[StaleJob], share: float) -> Steps[None]:
        """Compiles a random share of the jobs with their plain commands, and raises if an object differs."""
        chosen = random.sample(jobs, ceil(len(jobs) * share))
        console, differences = self._run.console, list[str]()

        def audit_one(each: StaleJob) -> None:
            label, result = each.unit.label(each.number), each.unit.results[each.number]
            assert result
            try:
                plain = sha256(self._executor.compile_plainly(each.job))
            except JobFailed as error:
                plain = f"an error: {error}\nTo repeat it: {error.command}"
            self._run.report.add(Audited(label.target, label.source, result.sha256, plain))
            console.advance(f"audited {label.title}")
            if plain != result.sha256:
                differences.append(f"{label.title}: the build has {result.sha256}, but its commands give {plain}")

        console.expect(len(chosen))
        console.start()
        yield (work := self._stoppable(work_on(audit_one, chosen, self._run.mode.jobs, self._services.local_threads)))
        work.check()
        if differences:
            heading = f"the audit found {counted(len(differences), 'difference')}:"
            remedy = (
                "Build in a new folder and without cache=. If the audit still fails, the compiler is not "
                "deterministic or kbake is at fault."
            )
            raise KbakeError("\n  ".join([heading, *shortened(sorted(differences))]) + f"\n{remedy}")

    def _expect(self, stale: Sequence[StaleJob]) -> None:
        self._executor.expect([each.job for each in stale])
        if self._services.scans_ahead:
            self._executor.scan_ahead.run_ahead(min(self._services.local_threads, len(stale)))

    def _announce_compiles(self, stale: Sequence[StaleJob]) -> None:
        """Tells the compilers of jobs to come, but only of units that were never built, and with no cache or cluster.

        Other jobs may well not compile here.
        """
        if self._services.scans_ahead:
            return
        for each in stale:
            if not each.unit.comparison.entries:
                self._toolbox.compiler(each.job.language, each.job.arch).expect(each.job)

    def _stoppable(self, work: Work) -> Work:
        def stop() -> None:
            work.stop()
            self._services.cancel()
            self._executor.scan_ahead.stop()
            work.stop(_SECONDS_TO_END)

        self._run.on_close(stop)
        return work

    def _run_one(self, each: StaleJob) -> str | None:
        """The message, if the job fails."""
        console, report, label = self._run.console, self._run.report, each.unit.label(each.number, each.reason)
        if self._run.mode.explain:
            console.explain(f"rebuilding `{label.target}' ({label.source}) because {label.reason}")
        try:
            execution = self._executor.run(each.job, each.entries)
        except JobFailed as error:
            console.advance(None)
            if each.number in each.unit.plan.optional_jobs and not each.reason:
                each.unit.failures[each.number] = error
                return None
            advice = f"\n{each.unit.plan.advice(each.number)}" if each.unit.plan.advice else ""
            report.add(Failed(label, f"{error}{advice}", error.command))
            return f"{label.title}: {error}\nTo repeat it: {error.command}{advice}"
        if execution.product.side_files:
            folder = side_file_folder(self._folders, each.unit.unit.package, each.unit.plan, each.number)
            self._run.delivered.replace(folder, execution.product.side_files)
            for name, content in execution.product.side_files.items():
                write_file(os.path.join(folder, name), content)
            report.add(Written(self._folders.shown(folder)))
        each.unit.results[each.number] = execution.result
        is_new, is_prebuilt = execution.compiled, execution.result.info.prebuilt
        report.add(Ran(label, compiled=is_new and not is_prebuilt, prebuilt=is_new and is_prebuilt))
        console.advance(f"{'checked' if is_prebuilt else 'compiled'} {label.title}" if is_new else None)
        if execution.diagnostics:
            console.complain(execution.diagnostics)
        return None


def side_file_folder(folders: Folders, package: str, plan: Plan, job: int) -> str:
    """The folder for a job's side files.

    It lies below the name of a target that needs the job, and its number among that target's objects.
    """
    target, _ = plan.first_use[job]
    return f"{folders.build}/{SIDE_FILE_FOLDER}/{package}/{plan.job_name(job)}/{target.jobs.index(job)}"
