"""A solver's index, as it is written."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import msgpack

from kbake.backends.compiler import Step, portable_job
from kbake.execute.result import Result
from kbake.model.digest import digest, sha256
from kbake.model.job import Job
from kbake.plan.plan import Plan


class Member(NamedTuple):
    """An object, as packing needs it."""

    sha256: str
    size: int
    priority: bytes
    job: int


class Contents:
    """All of an index but where its objects lie, which depends on the solvers before it."""

    def __init__(self, plan: Plan, results: Sequence[Result], recipe: Callable[[Job], list[Step]]) -> None:
        jobs = [portable_job(job) for job in plan.jobs]
        recipes = [_pack(recipe(job)) for job in plan.jobs]
        numbers: dict[str, int] = {}
        self.members: list[Member] = []
        for n in sorted(range(len(jobs)), key=lambda n: _kinship(jobs[n])):
            result = results[n]
            if numbers.setdefault(result.sha256, len(numbers)) == len(self.members):
                self.members.append(Member(result.sha256, result.size, sha256(recipes[n]).encode(), n))
        objects = [numbers[result.sha256] for result in results]
        configs = {config: n for n, config in enumerate(dict.fromkeys(each.config for each in plan.targets))}
        self._parts = {
            "solver": plan.solver.to_index(),
            "num_cu": plan.counts,
            "configs": list(configs),
            "rows": [(*row[:3], configs[row.config]) for row in plan.rows if row.config in configs],
            "variants": [(*variant, objects[job], entry) for variant, (job, entry) in plan.variants.items()],
            "objects": [(bytes.fromhex(m.sha256), m.size, list(results[m.job].kernels)) for m in self.members],
            # Selection needs none of these, so they stay packed until they are asked for.
            "resources": _pack([results[member.job].kernels for member in self.members]),
            "targets": _pack([(configs[t.config], t.problem, t.counts, t.jobs) for t in plan.targets]),
            "jobs": _pack(
                [
                    (objects[n], job.language, job.sources, job.defines, job.options, recipes[n], job.key)
                    for n, job in enumerate(jobs)
                ]
            ),
        }
        self.digest = digest(self._parts)

    def index(self, blocks: Sequence[str], places: Mapping[str, tuple[int, int]]) -> bytes:
        """`places` has the block and offset of each object that this solver's blocks hold."""
        located = [places.get(member.sha256) for member in self.members]
        return _pack({**self._parts, "blocks": blocks, "places": located})


def _pack(value: object) -> bytes:
    packed: bytes = msgpack.packb(value)
    return packed


def _kinship(job: Job) -> Any:
    """Sorts like jobs next to each other, 32 before 128."""
    return (job.sources, job.options, [(len(value), value) for _, value in job.defines + job.values])
