"""Opens a build's MIOpen, and puts to it the questions that a solver's `miopen` section declares."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kbake.declare.document import Document
from kbake.libraries.interface import Context
from kbake.libraries.miopen import stand_in
from kbake.libraries.miopen.answers import Answers, RememberedLibrary
from kbake.libraries.miopen.databases import Databases
from kbake.libraries.miopen.declaration import MiopenDeclaration
from kbake.libraries.miopen.library import LibrarySearch, find_library
from kbake.libraries.miopen.problem_files import ProblemList
from kbake.libraries.miopen.workers import SECONDS_FOR_A_PROBLEM, Question, Workers, devices_of
from kbake.model.arch import Arch
from kbake.model.digest import digest
from kbake.model.quantity import counted
from kbake.store.snapshot import RecordingFiles


class Questions(NamedTuple):
    """What one solver asks for one arch."""

    declaration: MiopenDeclaration
    problems: ProblemList
    databases: Databases
    arch: Arch
    """The arch, with the CU counts of the DBs besides its own."""

    def all(self) -> list[Question]:
        return [Question(device, problem) for device in devices_of(self.arch) for problem in self.problems.places]


class MiopenAsker:
    def __init__(self, context: Context) -> None:
        named, environ = context.variables.get("miopen", ""), context.environ
        rocm = context.variables.get("rocm") or environ.get("ROCM_PATH", "")
        self.search = LibrarySearch(named and os.path.abspath(named), environ.get("LD_LIBRARY_PATH", ""), rocm)
        self.lock = threading.RLock()
        """Whoever uses the library holds this, because its workers serve one caller at a time."""
        self._context = context
        self._root = context.snapshot.root
        self._declarations: dict[str, MiopenDeclaration] = {}
        self._opened: RememberedLibrary | None = None

    def library(self, files: RecordingFiles) -> RememberedLibrary:
        """The search is repeated on each call, so that `files` notes the paths that decide it."""
        path = find_library(self.search, files)
        if not self._opened:
            context = self._context
            timeout = context.seconds(SECONDS_FOR_A_PROBLEM)
            workers = Workers(path, context.environ, context.processes, context.scratch, context.threads, timeout)
            folder = os.path.dirname(stand_in.SOURCE)
            code = [f"{folder}/{name}" for name in files.names(folder) if name.endswith((".py", ".c"))]
            identity = digest("miopen", [files.state(each) for each in (path, stand_in.__file__, *code)])
            self._opened = RememberedLibrary(workers, identity, context.store, self._root)
        return self._opened

    def questions(self, document: Document, arch: Arch, files: RecordingFiles) -> Questions:
        declaration = self._declarations.setdefault(document.path, MiopenDeclaration(document, self._root))
        problems = declaration.problems(files)
        is_tuned = self._context.configs != "defaults"
        databases = declaration.databases(arch.target, files) if is_tuned else Databases(())
        counts = tuple(sorted(databases.counts.union(arch.num_cu)))
        return Questions(declaration, problems, databases, replace(arch, num_cu=counts))

    def answers(self, library: RememberedLibrary, questions: Questions) -> Answers:
        def announce(new: Sequence[Question]) -> None:
            self._context.announce(f"asking {described(library, questions.arch, new)}", len(new), False)

        return library.answers(questions.all(), questions.databases.files, announce)


def described(library: RememberedLibrary, arch: Arch, questions: Sequence[Question]) -> str:
    """Words such as "MIOpen 3.4.0: 2 problems on gfx90a with 104, 110 CUs"."""
    problems = counted(len({question.problem for question in questions}), "problem")
    counts = ", ".join(map(str, sorted({question.device.num_cu for question in questions})))
    return f"MIOpen {library.description.version}: {problems} on {arch.target} with {counts} CUs"
