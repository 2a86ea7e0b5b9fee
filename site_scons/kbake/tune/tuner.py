"""The loop over problems and candidates."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import astuple
from typing import NamedTuple, Self

from kbake.archive.library import Library, open_package
from kbake.archive.reader import Archive
from kbake.archive.solution import Solution
from kbake.model.digest import digest, sha256
from kbake.model.errors import KbakeError, Mistakes, brief, suggest
from kbake.model.solver import Solver
from kbake.model.target import TargetId
from kbake.tune.candidate_runner import CandidateRunner
from kbake.tune.journal import Journal
from kbake.tune.misses import is_miss_log, read_misses
from kbake.tune.outcome import Outcome, Problem
from kbake.tune.sheets import Disk, TuningFile, read_problems


class Trial(NamedTuple):
    solution: Solution
    outcome: Outcome


class TunedProblem(NamedTuple):
    problem: Problem
    trials: list[Trial]
    """The archive's present choice first."""

    @property
    def winner(self) -> Trial | None:
        right = [trial for trial in self.trials if trial.outcome.status == "ok"]
        return min(right, key=lambda trial: trial.outcome.time_ms or 0.0, default=None)


class Tuner:
    """Making one checks all that can be checked before a candidate runs."""

    def __init__(self, archive: str, solver: str, problems: str, script: str, output: str, timeout: float) -> None:
        with ExitStack() as stack:
            self._library = stack.enter_context(Library(archive, name=None, version=None))
            archives = open_package(archive)
            for each in archives:
                stack.callback(each.close)
            self._solver = _tunable(archives, solver)
            self.passed_over: list[str] = []
            """The lines of a miss log that cannot be tuned here, each with the reason."""
            disk = Disk()
            self._is_from_log = bool(self._solver.problem) and is_miss_log(disk, problems)
            if self._is_from_log:
                asked = read_misses(disk, problems, self._library.name, self._solver, self.passed_over)
            else:
                asked = read_problems(disk, problems, self._solver) if self._solver.problem else [(1, {})]
            with open(script, "rb") as file:
                self._script_hash = sha256(file.read())
            self._runner = CandidateRunner(script, {each.arch.target.vendor for each in archives}, timeout)
            stack.callback(self._runner.close)
            self.device = self._runner.start()
            counts, self.served_by = self._survey(problems, asked)
            asked = [(line, problem) for line, problem in asked if line in counts]
            built = {str(each.arch.target): each.manifest.narrowed.configs for each in archives}
            if (configs := built[str(self.served_by)]) != "all":
                raise KbakeError(f"{archive} was built with configs={configs}; build it with configs=all to tune it")
            self.arch = _row_arch(TargetId.parse(self.device.arch), self.served_by)
            self.output = output or os.path.join(os.path.dirname(script), "tuning", f"{self.arch.slug}.csv")
            self._finished = False
            self._journal = Journal(self.output)
            stack.callback(lambda: self._journal.close(finished=self._finished))
            self._rows = TuningFile(self.output, self._solver, self.arch, self.device)
            self.kept = [problem for _, problem in asked if self._rows.has_timed(problem)]
            self._pending = [(line, problem) for line, problem in asked if not self._rows.has_timed(problem)]
            self.candidate_count = sum(counts[line] for line, _ in self._pending)
            self._cleanup = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def run(self, advance: Callable[[], None]) -> Iterator[TunedProblem]:
        """Each problem's result, once its row is written. `advance` is called after each candidate."""
        for _, problem in self._pending:
            result = TunedProblem(problem, [])
            for solution in self._candidates(problem):
                result.trials.append(Trial(solution, self._outcome(problem, solution)))
                advance()
            # A row cannot say that the compiler is to choose. Without one, the default does.
            if (winner := result.winner) and winner.solution.config:
                self._rows.add(problem, winner.solution.config, winner.outcome.time_ms or 0.0)
            yield result
        self._finished = True

    def _candidates(self, problem: Problem) -> list[Solution]:
        gpu, arch, num_cu = self.device
        return self._library.candidates(self._solver.name, arch=arch, num_cu=num_cu, gpu=gpu, problem=problem)

    def _survey(self, path: str, asked: list[tuple[int, Problem]]) -> tuple[dict[int, int], TargetId]:
        """The number of candidates for each line, and the arch of the archive that they come from.

        A miss log has problems of other GPUs, and ones with no kernel, so there one that can be tuned is enough.
        """
        counts = {}
        mistakes = Mistakes()
        for line, problem in asked:
            with mistakes.at(f"{path}:{line}"):
                if not (candidates := self._candidates(problem)):
                    raise KbakeError("the archive has no kernel for this problem; add it to the solver's problems.csv")
                if not all(k.entry and k.grid and k.block for each in candidates for k in each.kernels):
                    raise KbakeError(f"a kernel of {self._solver.name} cannot be launched; declare entry, grid, block")
                counts[line], arch = len(candidates), candidates[0].arch
        try:
            mistakes.check()
        except KbakeError as error:
            if not (self._is_from_log and counts):
                raise
            self.passed_over += error.args
        return counts, TargetId.parse(arch)

    def _outcome(self, problem: Problem, solution: Solution) -> Outcome:
        kernels = [astuple(kernel)[1:] for kernel in solution.kernels]  # the hash stands for the code
        key = digest(self.device, self._script_hash, problem, solution.config, solution.workspace_bytes, kernels)
        if key not in self._journal.outcomes:
            self._journal.add(key, self._runner.run(problem, solution))
        return self._journal.outcomes[key]


def _tunable(archives: list[Archive], name: str) -> Solver:
    holder = next((each for each in archives if name in each.solvers), None)
    if not holder:
        known = {solver for each in archives for solver in each.solvers}
        raise KbakeError(f"{archives[0].path} has no solver {brief(name)}; {suggest(name, sorted(known))}")
    solver = holder.index(name).solver
    if not solver.params:
        raise KbakeError(f"{name} has no parameters, so there is nothing to tune")
    return solver


def _row_arch(device: TargetId, built: TargetId) -> TargetId:
    """The device's processor, as narrowly as the archive names it, so that the same build picks the rows up."""
    if built.capability and device.capability:
        return built if built.capability[:2] == device.capability[:2] else device
    return built._replace(processor=device.processor)
