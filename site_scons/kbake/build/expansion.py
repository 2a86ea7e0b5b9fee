"""A unit that had to be planned: its jobs, and the running of those that are stale."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from kbake.archive import layout
from kbake.archive.contents import Contents
from kbake.backends.compiler import Compiler
from kbake.build.ledger import Ledger
from kbake.build.project import Project
from kbake.build.stamp import Stamp
from kbake.execute.result import Result
from kbake.execute.runner import JobFailed
from kbake.model.arch import Arch
from kbake.model.digest import sha256
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.store.snapshot import State


class Expansion:
    def __init__(self, project: Project, solver: str, arch: Arch) -> None:
        self._workspace = workspace = project.workspace
        self._name = project.record_name(solver, arch)
        self.plan, self._declared = project.plan(solver, arch)
        languages = sorted({job.language for job in self.plan.jobs})
        self._facts = {language: workspace.facts(language, arch.target) for language in languages}
        self.ledger = Ledger(workspace, f"{self._name}.ledger", self.plan, self._facts)
        self._entries: dict[int, list[str]] = defaultdict(list)
        for job, entry in self.plan.variants.values():
            if entry:
                self._entries[job].append(entry)
                if (result := self.ledger.results[job]) and entry not in result.kernels:
                    self.ledger.stale[job], self.ledger.results[job] = (
                        "its entry changed in solver.yaml",
                        None,
                    )
        workspace.on_close.append(self.ledger.save)

    @property
    def is_complete(self) -> bool:
        return all(self.ledger.results)

    @cached_property
    def contents(self) -> Contents:
        return Contents(self.plan, self._results(), lambda job: self._compiler(job).recipe(job))

    def describe(self, job: int) -> dict[str, Any]:
        each = self.plan.jobs[job]
        source = os.path.normpath(each.path(each.sources[-1]))
        return {"target": self.plan.job_name(job), "source": source, "reason": self.ledger.stale[job]}

    def settle_without_compiling(self, job: int) -> None:
        """For -n and -q: a job that the store can answer is not stale after all."""
        _, result = self._workspace.runner().look_up(self.plan.jobs[job])
        if result and all(entry in result.kernels for entry in self._entries[job]):
            self.ledger.record(job, result)
            del self.ledger.stale[job]
            self._workspace.report.fresh += 1

    def run(self, jobs: Iterable[int]) -> list[str]:
        """Runs stale jobs, and returns a message for each that failed."""
        failures = []
        for job in jobs:
            try:
                self._run(job)
            except JobFailed as error:
                failures.append(str(error))
                if not self._workspace.mode.keep_going:
                    break
        return failures

    def code(self, job: int) -> bytes:
        """A job's object. If the store has lost it since the build began, it is compiled again."""
        workspace, result = self._workspace, self.ledger.results[job]
        assert result
        if entry := workspace.store.get(result.key):
            code: bytes = entry["code"]
            if sha256(code) == result.sha256:
                return code
        workspace.progress.total += 1
        workspace.report.fresh -= job not in self.ledger.stale
        self.ledger.stale[job] = "its object in the store was missing or damaged"
        code = self._run(job)
        if sha256(code) != result.sha256:
            workspace.memo.save(f"{self._name}.stamp", None)
            raise KbakeError(
                f"{self.plan.job_name(job)} compiled to other bytes than last time, "
                "so its compiler is not deterministic; run the build again"
            )
        return code

    def take_stock(self) -> tuple[Stamp, dict[str, State] | None]:
        """The unit's stamp, and the files that it holds for; None if they cannot all be named."""
        plan, members = self.plan, self.contents.members
        read = {id(result.inputs): result.inputs for result in self._results()}.values()
        sources = sorted({source for inputs in read for source in inputs.sources})
        borrowed = sum(bool(row.donor) for row in plan.rows)
        summary = {
            "description": plan.description,
            "coverage": plan.coverage.state,
            "reason": plan.coverage.reason,
            "index": layout.index_member(plan.solver.name),
            "num_cu": plan.counts,
            "targets": plan.target_count,
            "jobs": len(plan.jobs),
            "objects": len(members),
            "object_bytes": sum(member.size for member in members),
            "tuned_rows": len(plan.rows) - borrowed,
            "borrowed_rows": borrowed,
            "sources": [{"path": path, "sha256": state} for path, state in sources],
        }
        objects = bytes.fromhex("".join(member.sha256 for member in members))
        stamp = Stamp(self.contents.digest, objects, summary, self._facts, tuple(plan.warnings))
        self.ledger.save()
        if any(inputs.volatile for inputs in read):
            return stamp, None
        return stamp, self._declared | {path: state for inputs in read for path, state in inputs.states.items()}

    def _results(self) -> list[Result]:
        results = [result for result in self.ledger.results if result]
        if len(results) < len(self.plan.jobs):
            raise KbakeError(f"not all of {self.plan.solver.name} compiled for {self.plan.arch.target}")
        return results

    def _compiler(self, job: Job) -> Compiler:
        return self._workspace.toolbox.compiler(job.language, job.arch)

    def _run(self, job: int) -> bytes:
        progress, report = self._workspace.progress, self._workspace.report
        progress.start()
        about = self.describe(job)
        title = f"{about['target']} ({about['source']})"
        try:
            outcome = self._workspace.runner().run(self.plan.jobs[job], self._entries.get(job, ()))
        except JobFailed as error:
            report.failed.append({**about, "message": str(error), "command": error.command})
            progress.advance(None)
            raise JobFailed(f"{title}: {error}\nTo repeat it: {error.command}", error.command) from None
        self.ledger.record(job, outcome.result)
        report.ran.append({**about, "compiled": outcome.compiled})
        progress.advance(f"compiled {title}" if outcome.compiled else None)
        if outcome.diagnostics:
            progress.complain(outcome.diagnostics)
        return outcome.code
