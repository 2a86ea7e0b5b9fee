"""Runs a build's MIOpen against each kernel DB before it is published."""

from collections.abc import Iterable, Mapping, Sequence

from kbake.declare.document import Document
from kbake.libraries.interface import Context
from kbake.libraries.miopen.answers import RememberedLibrary
from kbake.libraries.miopen.check import Verdict, check_kernel_dbs, solvers_by_problem
from kbake.libraries.miopen.databases import merged
from kbake.libraries.miopen.kdb import reader as kdb_reader
from kbake.libraries.miopen.questions import MiopenAsker, Questions, described
from kbake.libraries.miopen.targets import listed
from kbake.libraries.miopen.unsteady import holds_any
from kbake.libraries.miopen.use import DbFile
from kbake.libraries.miopen.worker.messages import SEARCHED, Answer
from kbake.libraries.miopen.workers import Question
from kbake.model.arch import Arch
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.store.snapshot import RecordingFiles

_ObjectHashes = Mapping[tuple[str, str], str]
"""The MD5 of each object of a kernel DB, by its key."""


class KernelDbCheck:
    def __init__(self, asker: MiopenAsker, context: Context) -> None:
        self._asker = asker
        self._context = context

    def check(self, documents: Sequence[Document], arch: Arch, num_cu: int | None, name: str, path: str) -> None:
        """Raises unless MIOpen finds all its kernels in the file, which is to be the kernel DB of that name.

        A problem is left out if it passed in an earlier build, with the same objects under its keys.
        """
        objects = {(row.name, row.args): row.md5 for row in kdb_reader.rows(path)}
        with self._asker.lock:
            library = self._asker.library(files := RecordingFiles(self._context.snapshot))
            asked = [self._asker.questions(each, arch, files) for each in documents]
            databases = merged(each.databases.files for each in asked)
            for questions in asked:
                declaration = questions.declaration
                digests = dict(self._digests(library, questions, num_cu, databases, objects))
                record = digest("checked", self._context.package, declaration.document.path, name)
                passed = set(self._context.answers.get(record, "", tuple[bytes, ...]) or ())
                # One problem is always tried, which shows that MIOpen can open the file.
                changed = [question for question in digests if digests[question] not in passed] or list(digests)[:1]
                self._context.announce(f"checking {name} with {described(library, arch, changed)}", len(changed), True)
                folder = library.system_folder(databases)
                verdict = check_kernel_dbs(library.workers, folder, {name: path}, changed, declaration.choice)
                answers = self._asker.answers(library, questions).by_question
                _refuse_misses(name, _unforeseen(verdict, answers, objects), questions)
                self._context.answers.put(record, "", tuple(digests.values()))

    def _digests(
        self,
        library: RememberedLibrary,
        questions: Questions,
        num_cu: int | None,
        databases: Sequence[DbFile],
        objects: _ObjectHashes,
    ) -> Iterable[tuple[Question, bytes]]:
        """Each question that the kernel DB is for, with a hash of all that decides whether it passes."""
        choice = questions.declaration.choice
        for question, answer in self._asker.answers(library, questions).by_question.items():
            if num_cu in (None, question.device.num_cu):
                held = [objects.get(key) for run in answer if choice.keeps(run.solver) for key in run.keys]
                yield question, bytes.fromhex(digest(library.key(question, databases), choice, held))[:16]


def _unforeseen(verdict: Verdict, answers: Mapping[Question, Answer], objects: _ObjectHashes) -> Verdict:
    """Leaves out the misses that the plan has reported: keys that vary, and searched configs that do not compile."""
    runs = [run for answer in answers.values() for run in answer]
    varying, planned = {name for run in runs for name in run.varying}, {key for run in runs for key in run.keys}
    uncompiled = {key for run in runs if run.origin == SEARCHED for key in run.keys if key not in objects}
    misses = [
        miss
        for miss in verdict.misses
        if miss.key not in uncompiled and (miss.key in planned or not holds_any(miss.key, varying))
    ]
    return verdict._replace(misses=misses)


def _refuse_misses(name: str, verdict: Verdict, questions: Questions) -> None:
    causes = {problem: ", ".join(solvers) for problem, solvers in solvers_by_problem(verdict.misses).items()}
    if causes := causes | dict(verdict.failures):
        raise KbakeError(
            f"{name} is not published, as MIOpen would still compile or fail for "
            f"{listed(list(causes), questions.problems, causes)}\n"
            "Give every solver of the package the same `db`, or build again in a new build folder."
        )
