"""A unit that had to be planned: its jobs, which of them are stale, and their results as they come in."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType

from kbake.archive import layout
from kbake.archive.contents import Contents
from kbake.archive.manifest import SolverSummary, SourceHash
from kbake.backends.compiler import Step
from kbake.build.ledger import Comparison
from kbake.build.report import JobLabel
from kbake.build.stamps import Facts, Stamp, Unit
from kbake.execute.result import JobInputs, JobResult
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.plan.plan import Plan


class PlannedUnit:
    def __init__(
        self,
        unit: Unit,
        plan: Plan,
        declared_paths: Sequence[str],
        facts: Mapping[str, Facts],
        comparison: Comparison,
        recipe: Callable[[Job], list[Step]],
    ) -> None:
        self.unit = unit
        self.plan = plan
        self.declared_paths = declared_paths
        self.facts = facts
        self.comparison = comparison
        self.stale: Mapping[int, str] = MappingProxyType(comparison.stale)
        """The jobs that had to run when the unit was planned, each with the reason."""
        self.results: list[JobResult | None] = list(comparison.results)
        self._recipe = recipe

    @cached_property
    def entries(self) -> Mapping[int, Sequence[str]]:
        """The entry points that each job's object must have."""
        entries: dict[int, list[str]] = defaultdict(list)
        for job, entry in self.plan.variants.values():
            entries[job] += [entry] if entry else []
        return entries

    def label(self, job: int, reason: str = "") -> JobLabel:
        each = self.plan.jobs[job]
        source = os.path.normpath(each.path(each.sources[-1]))
        return JobLabel(self.unit.name, job, self.plan.job_name(job), source, reason or self.stale.get(job, ""))

    def all_results(self) -> list[JobResult]:
        results = [result for result in self.results if result]
        if len(results) < len(self.results):
            raise KbakeError(f"not all of {self.unit.solver} compiled for {self.unit.arch.target}")
        return results

    def inputs(self) -> list[JobInputs]:
        return list({id(result.inputs): result.inputs for result in self.all_results()}.values())

    def contents(self) -> Contents:
        return Contents(self.plan, self.all_results(), self._recipe)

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
            tuned_rows=len(plan.rows) - borrowed,
            borrowed_rows=borrowed,
            sources=sorted({SourceHash(*source) for inputs in self.inputs() for source in inputs.sources}),
        )
        hashes = bytes.fromhex("".join([each.sha256 for each in objects]))
        return Stamp(
            contents.digest, digest(contents.digest, summary), hashes, summary, self.facts, tuple(plan.warnings)
        )
