"""Turns MIOpen's answers into a plan: a job for each key, and a target for each solver and config that needs it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import filterfalse

from kbake.declare.document import Document
from kbake.libraries.miopen.declaration import SolverChoice
from kbake.libraries.miopen.key_jobs import KeyJobs, solver_of_keys
from kbake.libraries.miopen.problem import KernelKey, Problem
from kbake.libraries.miopen.problem_files import ProblemList
from kbake.libraries.miopen.worker.messages import SEARCHED, Answer, SolverRun
from kbake.libraries.miopen.workers import Question
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.provided import STATED_PARAMETERS
from kbake.model.quantity import counted
from kbake.plan.coverage import Coverage
from kbake.plan.findings import Findings
from kbake.plan.listed import add_target, grouped, with_parameters
from kbake.plan.plan import Plan, Variant

PARAMETERS = STATED_PARAMETERS[0]
_MOST_PROBLEMS_SHOWN = 5
_Config = tuple[str, str, str]


class Needs:
    """The kernels that the wanted solvers look up on one arch."""

    def __init__(self, answers: Mapping[Question, Answer], problems: ProblemList, choice: SolverChoice) -> None:
        self._answers = answers
        self.problems = problems
        self._choice = choice
        self.counts: dict[tuple[KernelKey, _Config], set[int]] = defaultdict(set)
        """The CU counts at which each config needs each key."""
        for question, run in self._runs():
            config = (run.solver, run.origin, run.config)
            for key in run.keys:
                self.counts[key, config].add(question.device.num_cu)
        self.required = {key for key, config in self.counts if config[1] != SEARCHED}
        """The other keys belong to configs that a search merely tries."""
        self.keys = sorted({key for key, _ in self.counts}, key=lambda key: (key not in self.required, key))
        self.blas_solvers = sorted({run.solver for _, run in self._runs() if run.uses_blas})

    def configs(self) -> dict[str, dict[str, tuple[str, ...]]]:
        """The configs, by solver and by origin."""
        return grouped({config for _, config in self.counts})

    def unserved(self) -> list[Problem]:
        """The problems to which no solver at all applies."""
        served = {question.problem for question, answer in self._answers.items() if answer}
        return list(dict.fromkeys(question.problem for question in self._answers if question.problem not in served))

    def unsteady(self, library: str) -> list[str]:
        """Says which kernels are left out because their keys differ from run to run, if any are."""
        runs = [(question.problem, run) for question, run in self._runs() if run.varying]
        if not (names := sorted(self.problems.varying.union(*(run.varying for _, run in runs)))):
            return []
        whose = counted(len({problem for problem, _ in runs}), "batch norm") if runs else "the program"
        return [
            f"{library} will still compile for {whose}, as no kernel DB can hold keys that differ from run to run, "
            f"here in {', '.join(names)}"
        ]

    def advice(self, keys: Iterable[KernelKey]) -> str:
        """Which problems need those kernels, and how to do without them."""
        wanted = set(keys)
        uses = [(question.problem, run.solver) for question, run in self._runs() if not wanted.isdisjoint(run.keys)]
        problems, solvers = list(dict.fromkeys(each for each, _ in uses)), sorted({solver for _, solver in uses})
        return (
            f"MIOpen needs it for {listed(problems, self.problems)}\n"
            f"To do without it, add `exclude: {json.dumps(solvers)}` under `miopen` in solver.yaml."
        )

    def _runs(self) -> Iterator[tuple[Question, SolverRun]]:
        return (
            (each, run) for each, answer in self._answers.items() for run in answer if self._choice.keeps(run.solver)
        )


def listed(some: list[Problem], problems: ProblemList, causes: Mapping[Problem, str] | None = None) -> str:
    lines = [problems.describe(each) + (f": {causes[each]}" if causes else "") for each in some[:_MOST_PROBLEMS_SHOWN]]
    more = [f"and {len(some) - len(lines):,} more"] if len(some) > len(lines) else []
    return "\n  ".join([f"{counted(len(some), 'problem')}:", *lines, *more])


def make_plan(
    document: Document, arch: Arch, needs: Needs, jobs: KeyJobs, gaps: Sequence[str], findings: Findings
) -> Plan:
    """`gaps` say what MIOpen will still compile."""
    failed = [key for key in needs.keys if Variant(0, tuple(key)) in findings.failures]
    if failed:
        first = findings.failures[Variant(0, tuple(failed[0]))]
        gaps = [
            *gaps,
            f"{counted(len(failed), 'kernel')} of the search cannot be compiled, such as {failed[0].name}: {first}",
        ]
    count = counted(len(needs.problems.places), "problem")
    reason = "; ".join([f"it has the kernels of only the {count} that MIOpen was asked about", *gaps])
    if needs.blas_solvers:
        reason += f"; the kernels of rocBLAS, called by {', '.join(needs.blas_solvers)}, are outside a kernel DB"
    description = document.top["description"].text().strip()
    solver = with_parameters(solver_of_keys(document), PARAMETERS, {config for _, config in needs.counts})
    plan = Plan(solver, description, arch, Coverage("partial", reason), arch.num_cu)
    numbers: dict[KernelKey, int] = {}
    lacking: dict[str, list[KernelKey]] = defaultdict(list)
    plan.warnings += [f"{document.place('miopen')}: on {arch.target}, {gap}" for gap in gaps]
    for key in filterfalse(set(failed).__contains__, needs.keys):
        try:
            plan.jobs.append(jobs.job(*key))
            numbers[key] = len(numbers)
        except KbakeError as error:
            cause = "rocMLIR makes it from no source" if ".mlir." in key.name else error
            lacking[f"{key.name} cannot be built, as the library does not give its source: {cause}"].append(key)
    for number, config, key in sorted((numbers[key], config, key) for key, config in needs.counts if key in numbers):
        add_target(plan, number, tuple(key), config, needs.counts[key, config], "MIOpen's answer")
    plan.optional_jobs = range(len(needs.required.intersection(numbers)), len(numbers))
    plan.failures += [f"{message}\n{needs.advice(keys)}" for message, keys in lacking.items()]
    keys = list(numbers)
    plan.advice = lambda job: needs.advice([keys[job]])
    return plan
