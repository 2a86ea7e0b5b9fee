"""Runs MIOpen against a kernel DB, to find the kernels that it would still compile."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kbake.libraries.miopen.declaration import SolverChoice
from kbake.libraries.miopen.kdb.names import stem
from kbake.libraries.miopen.problem import KernelKey, Problem
from kbake.libraries.miopen.worker.messages import Answer, Device
from kbake.libraries.miopen.workers import Question, SystemFolder, Workers
from kbake.model.target import TargetId


class Miss(NamedTuple):
    question: Question
    solver: str
    config: str
    key: KernelKey


class Verdict(NamedTuple):
    hits: set[KernelKey]
    misses: list[Miss]
    """The misses, in the order of the questions."""
    blas_solvers: set[str]
    failures: Mapping[Problem, str]
    """The problems that got no answer, each with the cause."""


def check_kernel_dbs(
    workers: Workers, folder: str, kdbs: Mapping[str, str], questions: Iterable[Question], choice: SolverChoice
) -> Verdict:
    """`folder` has the other DBs for MIOpen. The kernel DBs are linked into it, each under its name in `kdbs`."""
    for name, path in kdbs.items():
        os.symlink(os.path.abspath(path), os.path.join(folder, name))

    def kdb_of(device: Device) -> str:
        """A file for the device's CU count hides the one for its arch."""
        names = [f"{stem(TargetId.parse(device.target_id), count)}.kdb" for count in (device.num_cu, None)]
        return next((os.path.join(folder, name) for name in names if name in kdbs), "")

    hits: set[KernelKey] = set()
    blas_solvers: set[str] = set()
    misses: dict[Question, list[Miss]] = {question: [] for question in questions}

    def receive(question: Question, answer: Answer) -> None:
        for run in (run for run in answer if choice.keeps(run.solver)):
            misses[question] += [Miss(question, run.solver, run.config, run.keys[each]) for each in run.missing]
            hits.update(key for number, key in enumerate(run.keys) if number not in run.missing)
            blas_solvers.update([run.solver] if run.uses_blas else [])

    failures = workers.answer_all(list(misses), SystemFolder(folder, kdb_of), receive)
    return Verdict(hits, [miss for each in misses.values() for miss in each], blas_solvers, failures)


def solvers_by_problem(misses: Iterable[Miss]) -> dict[Problem, list[str]]:
    found: dict[Problem, dict[str, None]] = {}
    for miss in misses:
        found.setdefault(miss.question.problem, {})[miss.solver] = None
    return {problem: list(solvers) for problem, solvers in found.items()}
