"""Remembers what one library has answered, so that it is asked only what is new."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kbake.execute.kept_answers import KeptAnswers
from kbake.libraries.miopen.databases import write_databases
from kbake.libraries.miopen.problem import BatchNormProblem, KernelKey, Problem
from kbake.libraries.miopen.unsteady import steady_part
from kbake.libraries.miopen.use import DbFile, own_folder
from kbake.libraries.miopen.worker.messages import LISTED, Answer, Description, SolverRun
from kbake.libraries.miopen.workers import Question, SystemFolder, Workers
from kbake.model.digest import digest
from kbake.model.lazy import locked_property


class Answers(NamedTuple):
    by_question: dict[Question, Answer]
    failures: dict[Problem, str]
    """The problems that got no answer, each with the cause."""


class RememberedLibrary:
    def __init__(self, workers: Workers, identity: str, kept: KeptAnswers, root: str) -> None:
        """`identity` is a hash of the library, and of the code that asks it."""
        self.workers = workers
        self.identity = identity
        self._kept = kept
        self._root = root
        self._sources: dict[str, bytes] = {}
        self._answers: dict[str, Answer] = {}
        self._runs: dict[SolverRun, SolverRun] = {}
        self._keys: dict[KernelKey, KernelKey] = {}

    @locked_property
    def description(self) -> Description:
        if not (description := self._kept.get(self.identity, "description", Description)):
            self._kept.put(self.identity, "description", description := self.workers.describe())
        return description

    @property
    def own_folder(self) -> str:
        """Where it looks for the system's DBs."""
        return own_folder(self.workers.library, self.description.db_folder)

    def source(self, name: str) -> bytes:
        """A source file's content. It is empty if the library does not have it, or does not export it."""
        if name not in self._sources:
            if (content := self._kept.get(self.identity, ("source", name), bytes)) is None:
                content = self.workers.source(name) if self.description.has_sources else b""
                self._kept.put(self.identity, ("source", name), content)
            self._sources[name] = content
        return self._sources[name]

    def key(self, question: Question, databases: Sequence[DbFile]) -> str:
        """A hash of all that decides the answer."""
        return digest(self.identity, [(each.name, each.sha256) for each in databases], question)

    def answers(
        self, questions: Iterable[Question], databases: Sequence[DbFile], announce: Callable[[Sequence[Question]], None]
    ) -> Answers:
        """`announce` is told of the questions that have to be asked."""
        keys = {question: self.key(question, databases) for question in questions}
        groups = {device: digest(self.identity, device) for device in {device for device, _ in keys}}
        for (device, problem), key in keys.items():
            if isinstance(problem, KernelKey):
                self._answers[key] = (SolverRun(LISTED, "", "default", False, (problem,), ()),)
            elif key not in self._answers and (answer := self._kept.get(groups[device], key, Answer)) is not None:
                self._answers[key] = self._shared(answer)
        unconfirmed: dict[Question, Answer] = {}

        def receive(question: Question, answer: Answer) -> None:
            if isinstance(question.problem, BatchNormProblem):  # whose keys are known to vary, so it is asked twice
                if question not in unconfirmed:
                    unconfirmed[question] = answer
                    return
                answer = tuple(_steady(*runs) for runs in zip(unconfirmed[question], answer, strict=False))
            self._kept.put(groups[question.device], keys[question], answer)
            self._answers[keys[question]] = self._shared(answer)

        failures = {}
        if new := [question for question, key in keys.items() if key not in self._answers]:
            announce(new)
            failures = self.workers.answer_all(new, folder := SystemFolder(self.system_folder(databases)), receive)
            again = [question for question in new if question in unconfirmed]
            failures |= self.workers.answer_all(again, folder._replace(attempt=1), receive)
        return Answers({each: self._answers[key] for each, key in keys.items() if key in self._answers}, failures)

    def system_folder(self, databases: Iterable[DbFile]) -> str:
        write_databases(databases, self._root, folder := self.workers.new_folder())
        return folder

    def _shared(self, answer: Answer) -> Answer:
        """Equal parts become one object, since most problems ask for the same kernels at each CU count."""
        runs = (run._replace(keys=tuple([self._keys.setdefault(key, key) for key in run.keys])) for run in answer)
        return tuple([self._runs.setdefault(run, run) for run in runs])


def _steady(first: SolverRun, second: SolverRun) -> SolverRun:
    keys, varying = steady_part(first.keys, second.keys)
    return first._replace(keys=keys, missing=(), varying=varying)
