"""Opens a build's MIOpen, and puts to it the questions that a solver's `miopen` section declares."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from kbake.build.project import Project
from kbake.build.report import Asked
from kbake.build.run import Run
from kbake.build.settings import Settings
from kbake.declare.document import Document
from kbake.miopen import stand_in
from kbake.miopen.answers import Answers, RememberedLibrary
from kbake.miopen.databases import Databases
from kbake.miopen.declaration import MiopenDeclaration
from kbake.miopen.library import LibrarySearch, find_library
from kbake.miopen.problem_files import ProblemList
from kbake.miopen.workers import SECONDS_FOR_A_PROBLEM, Question, Workers, devices_of
from kbake.model.arch import Arch
from kbake.model.digest import digest
from kbake.model.quantity import counted
from kbake.store.snapshot import Watch


class Questions(NamedTuple):
    """What one solver asks for one arch."""

    declaration: MiopenDeclaration
    problems: ProblemList
    databases: Databases
    arch: Arch
    """With the CU counts of the DBs besides its own."""

    def all(self) -> list[Question]:
        return [Question(device, problem) for device in devices_of(self.arch) for problem in self.problems.places]


class MiopenAsker:
    def __init__(self, project: Project, run: Run, settings: Settings, environ: Mapping[str, str]) -> None:
        self.search = LibrarySearch(*project.miopen_search)
        self.lock = threading.RLock()
        """Whoever uses the library holds this, because its workers serve one caller at a time."""
        self._root = project.snapshot.root
        self._run = run
        self._settings = settings
        self._environ = environ
        self._declarations: dict[str, MiopenDeclaration] = {}
        self._opened: RememberedLibrary | None = None

    def library(self, files: Watch) -> RememberedLibrary:
        """The search is repeated on each call, so that `files` notes the paths that decide it."""
        path = find_library(self.search, files)
        if not self._opened:
            timeout = self._settings.seconds(SECONDS_FOR_A_PROBLEM)
            workers = Workers(path, self._environ, self._run.mode.jobs, timeout)
            self._run.on_close(workers.close)
            folder = os.path.dirname(stand_in.SOURCE)
            code = [f"{folder}/{name}" for name in files.names(folder) if name.endswith((".py", ".c"))]
            identity = digest("miopen", [files.state(each) for each in (path, stand_in.__file__, *code)])
            self._opened = RememberedLibrary(workers, identity, self._run.store, self._root)
        return self._opened

    def questions(self, document: Document, arch: Arch, files: Watch) -> Questions:
        declaration = self._declarations.setdefault(document.path, MiopenDeclaration(document, self._root))
        problems = declaration.problems(files)
        is_tuned = self._settings.configs != "defaults"
        databases = declaration.databases(arch.target, files) if is_tuned else Databases(())
        counts = tuple(sorted(databases.counts.union(arch.num_cu)))
        return Questions(declaration, problems, databases, replace(arch, num_cu=counts))

    def answers(self, library: RememberedLibrary, questions: Questions) -> Answers:
        def announce(new: Sequence[Question]) -> None:
            self._run.console.note(f"kbake: asking {described(library, questions.arch, new)}")
            self._run.report.add(Asked(len(new), is_check=False))

        return library.answers(questions.all(), questions.databases.files, announce)


def described(library: RememberedLibrary, arch: Arch, questions: Sequence[Question]) -> str:
    """Such as "MIOpen 3.4.0: 2 problems on gfx90a with 104, 110 CUs"."""
    problems = counted(len({question.problem for question in questions}), "problem")
    counts = ", ".join(map(str, sorted({question.device.num_cu for question in questions})))
    return f"MIOpen {library.description.version}: {problems} on {arch.target} with {counts} CUs"
