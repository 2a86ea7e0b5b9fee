"""What each job of a solver read last time, and what came of it: the second level of freshness."""

from collections.abc import Mapping
from typing import Any

from kbake.build.workspace import Workspace
from kbake.execute.result import Inputs, Result
from kbake.model.digest import digest
from kbake.plan.plan import Plan

Facts = Mapping[str, str]


class Ledger:
    """Losing it costs a scan of each job and no compile, because the store has the results."""

    def __init__(self, workspace: Workspace, name: str, plan: Plan, facts: Mapping[str, Facts]) -> None:
        """`facts` has, for each language, all that decides an object besides the job and its files."""
        self._workspace = workspace
        self._name = name
        self._plan = plan
        self._facts = facts
        self._keys = [digest(job)[:32] for job in plan.jobs]
        self.results: list[Result | None] = [None] * len(plan.jobs)
        self.stale: dict[int, str] = {}
        """Why each job that has no result must run."""
        self._saved = False
        self._outdated: dict[str, tuple[Result, Any, Facts]] = {}
        record = workspace.memo.load(name)
        if record:
            self._compare(record)
        else:
            self.stale = dict.fromkeys(range(len(plan.jobs)), "no earlier build is on record")

    def record(self, job: int, result: Result) -> None:
        self.results[job] = result
        self._saved = False

    def save(self) -> None:
        if self._saved:
            return
        inputs: dict[int, tuple[int, Inputs]] = {}
        facts: dict[int, tuple[int, Facts]] = {}
        jobs = {}
        for key, job, result, (_, variant) in zip(
            self._keys, self._plan.jobs, self.results, self._plan.first_use, strict=True
        ):
            # A job that did not get to run keeps its old entry, which still explains it.
            entry = (result, variant, self._facts[job.language]) if result else self._outdated.get(key)
            if entry:
                result, slot, its_facts = entry
                inputs_number = inputs.setdefault(id(result.inputs), (len(inputs), result.inputs))[0]
                facts_number = facts.setdefault(id(its_facts), (len(facts), its_facts))[0]
                jobs[key] = (*result[:4], inputs_number, facts_number, slot)
        tables = {
            "inputs": [each for _, each in inputs.values()],
            "facts": [each for _, each in facts.values()],
        }
        self._workspace.memo.save(self._name, {**tables, "jobs": jobs})
        self._saved = True

    def _compare(self, record: Any) -> None:
        """One description of a job's inputs gives both the verdict and the reason."""
        workspace, plan = self._workspace, self._plan
        inputs = [Inputs(*each) for each in record["inputs"]]
        file_changes = [
            workspace.snapshot.first_change(each.states)
            or ("a file name is made by a macro, so it is checked in every build" if each.volatile else None)
            for each in inputs
        ]
        fact_changes = {
            language: [_first_difference(then, now) for then in record["facts"]]
            for language, now in self._facts.items()
        }
        slots = None
        for n, (key, job) in enumerate(zip(self._keys, plan.jobs, strict=True)):
            if key not in record["jobs"]:
                slots = slots or {entry[6] for entry in record["jobs"].values()}
                target, variant = plan.first_use[n]
                self.stale[n] = "its command changed in solver.yaml" if variant in slots else f"new {target.origin}"
                continue
            store_key, sha256, size, kernels, inputs_number, facts_number, slot = record["jobs"][key]
            result = Result(store_key, sha256, size, kernels, inputs[inputs_number])
            reason = fact_changes[job.language][facts_number] or file_changes[inputs_number]
            if not reason and not workspace.store.has(store_key):
                reason = "its object is no longer in the store"
            if reason:
                self.stale[n] = reason
                self._outdated[key] = (result, slot, record["facts"][facts_number])
            else:
                self.results[n] = result
        self._saved = not self.stale and len(record["jobs"]) == len(plan.jobs)


def _first_difference(then: Facts, now: Facts) -> str | None:
    return next((f"{label} changed" for label in {**now, **then} if then.get(label) != now.get(label)), None)
