"""What one solver needs built for one arch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.model.naming import target_name
from kbake.model.object_info import ObjectInfo
from kbake.model.provided import Provided
from kbake.model.solver import Config, Pattern, Solver
from kbake.model.tuning import Tuned
from kbake.plan.coverage import Coverage


class Target(NamedTuple):
    """The targets of a config and problem that need the same jobs: one for each count."""

    config: Config
    problem: Pattern
    """The values that reach the compiler. A compiled-in field is None where the target serves its every value."""
    counts: tuple[int, ...]
    jobs: list[int]
    """The target's jobs, in the order of the kernels. Where a compiled-in field is None, a kernel can have several."""
    origin: str
    """What asks for it, in the user's terms."""


class Variant(NamedTuple):
    """A kernel with its `${...}` filled in."""

    kernel: int
    values: tuple[str, ...]


@dataclass
class Plan:
    solver: Solver
    description: str
    arch: Arch
    coverage: Coverage
    counts: tuple[int, ...]
    rows: list[Tuned] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    first_use: list[tuple[Target, Variant]] = field(default_factory=list)
    """It holds, for each job, what first asked for it."""
    variants: dict[Variant, tuple[int, str]] = field(default_factory=dict)
    """Each variant's job and entry point."""
    warnings: list[str] = field(default_factory=list)
    optional_jobs: range = range(0)
    """The jobs that may fail, because only candidates need them and the solver allows it."""
    args_places: list[str] = field(default_factory=list)
    """Where each kernel's `args` stand, for messages."""
    failures: list[str] = field(default_factory=list)
    """Why the plan is not whole. Its jobs are compiled, so that the work is kept, and then the build fails."""
    advice: Callable[[int], str] | None = None
    """What to add to the message of a job that has failed."""
    provided: Provided | None = None
    attach: Callable[[Sequence[tuple[str, ObjectInfo]]], Mapping[str, bytes]] | None = None
    """Gives the named attachments that the archive keeps with the solver, from each job's object and its hash."""

    def check_is_whole(self) -> None:
        if self.failures:
            raise KbakeError("\n".join(self.failures))

    @property
    def target_count(self) -> int:
        return sum(len(target.counts) for target in self.targets)

    def name(self, target: Target, num_cu: int) -> str:
        config, problem = self.solver.named(target.config), self.solver.known_fields(target.problem)
        return target_name(self.solver.name, self.arch.target, num_cu, config, problem)

    def named_targets(self) -> Iterator[tuple[str, Target]]:
        return ((self.name(target, count), target) for target in self.targets for count in target.counts)

    def job_name(self, job: int) -> str:
        """The name of a target that builds the job."""
        target = self.first_use[job][0]
        return self.name(target, target.counts[0])
