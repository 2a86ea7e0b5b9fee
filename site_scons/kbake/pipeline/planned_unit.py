"""A unit that had to be planned: its jobs, which of them are stale, and their results as they come in."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from kbake.archive import layout
from kbake.archive.contents import Contents
from kbake.archive.manifest import SolverSummary, SourceHash
from kbake.backends.compiler import Step
from kbake.execute.executor import JobFailed
from kbake.execute.result import JobInputs, JobResult
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.model.lazy import lazy_property
from kbake.pipeline.ledger import Comparison, JobState
from kbake.pipeline.report import JobLabel
from kbake.pipeline.stamps import Facts, Stamp, UnitId
from kbake.plan.arguments import check_args
from kbake.plan.findings import Findings
from kbake.plan.plan import Plan
from kbake.store.snapshot import RecordingFiles


class PlannedUnit:
    def __init__(
        self,
        unit: UnitId,
        plan: Plan,
        declared: RecordingFiles,
        facts: Mapping[str, Facts],
        comparison: Comparison,
        recipe: Callable[[Job], list[Step]],
        findings: Findings,
        previous: "PlannedUnit | None",
    ) -> None:
        """`previous` is the unit as it was planned before its jobs gave those findings."""
        self.unit = unit
        self.plan = plan
        self.declared = declared
        self.facts: Mapping[str, Facts] = {**previous.facts, **facts} if previous else facts
        self.comparison = comparison
        self.rounds: tuple[PlannedUnit, ...] = (*previous.rounds, self) if previous else (self,)
        """Each plan that the unit has had in this build, this one last."""
        self.results: list[JobResult | None] = list(comparison.results)
        self.failures: dict[int, JobFailed] = {}
        """The failures of the optional jobs."""
        self.serials: Sequence[int] = range(len(plan.jobs))
        """It holds, for each job, a number that is the same in every round."""
        self.announced: set[int] = previous.announced if previous else set()
        """The serial numbers of the jobs that the progress count includes."""
        self._recipe = recipe
        self._findings = findings
        stale = comparison.stale
        if previous:
            self._take_over(previous.rounds)
            stale = {job: reason for job, reason in stale.items() if not self.results[job]}
        self.stale: Mapping[int, str] = MappingProxyType(stale)
        """The jobs that had to run when the unit was planned, each with the reason."""

    def is_pending(self, job: int) -> bool:
        return not self.results[job] and job not in self.failures

    @property
    def is_final(self) -> bool:
        """Whether the unit can be finished with no further job and no further plan."""
        return not (self.stale or self.plan.failures or self.new_findings())

    def new_findings(self) -> Findings | None:
        """What the unit must be planned again with; None if its jobs have shown nothing new."""
        infos = [result.info if result else None for result in self.results]
        failures = {job: _telling_line(str(failure)) for job, failure in self.failures.items()}
        findings = self._findings.extended(self.plan, infos, failures, self._symbol)
        return None if findings == self._findings else findings

    def _symbol(self, job: int, entry: str) -> str:
        result = self.results[job]
        return result.symbol(entry) if result else entry

    def dropped_serials(self) -> set[int]:
        return {serial for each in self.rounds[:-1] for serial in each.serials}.difference(self.serials)

    def job_states(self) -> dict[bytes, JobState]:
        """The states of the jobs of every round, because the next build will ask for the first round's jobs again."""
        return {
            job_hash: JobState(job.language, variant, result)
            for each in self.rounds
            for job_hash, job, (_, variant), result in zip(
                each.comparison.job_hashes, each.plan.jobs, each.plan.first_use, each.results, strict=True
            )
        }

    def deciding_inputs(self) -> list[JobInputs] | None:
        """The files behind every round's jobs; None if those of a failure are not known."""
        found = [result.inputs for each in self.rounds for result in each.results if result]
        for failure in (failure for each in self.rounds for failure in each.failures.values()):
            if not failure.inputs:
                return None
            found.append(failure.inputs)
        return list({id(each): each for each in found}.values())

    @lazy_property
    def entries(self) -> Sequence[tuple[str, ...]]:
        """The entry points that each job's object must have. Jobs with the same ones share a tuple."""
        entries: list[list[str]] = [[] for _ in self.plan.jobs]
        for job, entry in self.plan.variants.values():
            entries[job] += [entry] if entry else []
        distinct: dict[tuple[str, ...], tuple[str, ...]] = {}
        return [distinct.setdefault(each, each) for each in map(tuple, entries)]

    def label(self, job: int, reason: str = "") -> JobLabel:
        each = self.plan.jobs[job]
        source = os.path.normpath(each.path(each.sources[-1]))
        if self.plan.provided and os.path.isabs(source):  # the library's, which its keys know by name alone
            source = os.path.basename(source)
        unit, source = sys.intern(self.unit.name), sys.intern(source)  # the report keeps a label for each job
        return JobLabel(unit, self.serials[job], self.plan.job_name(job), source, reason or self.stale.get(job, ""))

    def all_results(self) -> list[JobResult]:
        results = [result for result in self.results if result]
        if len(results) < len(self.results):
            raise KbakeError(f"not all of {self.unit.solver} compiled for {self.unit.arch.target}")
        return results

    def inputs(self) -> list[JobInputs]:
        return list({id(result.inputs): result.inputs for result in self.all_results()}.values())

    def check_args(self) -> None:
        check_args(self.plan, [result.info for result in self.all_results()], self._symbol)

    def contents(self) -> Contents:
        self.plan.check_is_whole()
        results = self.all_results()
        attachments = self.plan.attach([(each.sha256, each.info) for each in results]) if self.plan.attach else {}
        return Contents(self.plan, results, self._recipe, attachments)

    def stamp(self, contents: Contents) -> Stamp:
        plan, objects = self.plan, contents.objects
        borrowed = sum(bool(row.donor) for row in plan.rows)
        summary = SolverSummary(
            description=plan.description,
            coverage=plan.coverage.state,
            reason=plan.coverage.reason,
            index=layout.index_member(self.unit.solver),
            num_cu=plan.counts,
            targets=plan.target_count,
            jobs=len(plan.jobs),
            objects=len(objects),
            object_bytes=sum(each.size for each in objects),
            tuned_models=tuple(sorted({row.gpu for row in plan.rows} - {""})),
            tuned_rows=len(plan.rows) - borrowed,
            borrowed_rows=borrowed,
            sources=sorted({SourceHash(*source) for inputs in self.inputs() for source in inputs.sources}),
            prebuilt_objects=contents.prebuilt_objects,
        )
        if plan.provided and plan.provided.configs:
            summary = summary.with_configs(plan.provided.section, plan.provided.configs)
        hashes = bytes.fromhex("".join([each.sha256 for each in objects]))
        whole = digest(contents.digest, summary)
        return Stamp(contents.digest, whole, hashes, summary, self.facts, tuple(plan.warnings), plan.provided)

    def _take_over(self, rounds: Sequence["PlannedUnit"]) -> None:
        """Gives the jobs of earlier rounds their results and serial numbers."""
        serials: dict[Job, int] = {}
        results: dict[Job, JobResult | None] = {}
        for each in rounds:
            serials.update(zip(each.plan.jobs, each.serials, strict=True))
            results.update(zip(each.plan.jobs, each.results, strict=True))
        self.serials = [serials.setdefault(job, len(serials)) for job in self.plan.jobs]
        self.results = [results.get(job) or result for job, result in zip(self.plan.jobs, self.results, strict=True)]


def _telling_line(message: str) -> str:
    """The first line of a compiler's output that reports an error, else the message's first."""
    lines = message.splitlines()
    return next((line for line in lines if "error" in line.lower()), lines[0]).strip()[:300]
