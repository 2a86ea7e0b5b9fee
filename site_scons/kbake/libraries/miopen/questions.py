"""Opens a build's MIOpen, and puts to it the questions that a solver's `miopen` section declares."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kbake import worker
from kbake.declare.document import Document
from kbake.libraries.interface import Context
from kbake.libraries.miopen import stand_in
from kbake.libraries.miopen.answers import Answers, RememberedLibrary
from kbake.libraries.miopen.databases import Databases, with_own
from kbake.libraries.miopen.declaration import MiopenDeclaration
from kbake.libraries.miopen.library import LibrarySearch, find_library
from kbake.libraries.miopen.problem import ConvolutionProblem
from kbake.libraries.miopen.problem_files import ProblemList
from kbake.libraries.miopen.programs import ProgramProblems
from kbake.libraries.miopen.workers import Question, Workers, devices_of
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
    uses_assembly: bool

    def all(self) -> list[Question]:
        devices = devices_of(self.arch, uses_assembly=self.uses_assembly)
        return [Question(device, problem) for device in devices for problem in self.problems.places]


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
            workers = Workers(
                path, context.environ, context.processes, context.scratch, context.threads, context.seconds
            )
            here = os.path.dirname(stand_in.WORKER_FOLDER)
            folders = (stand_in.WORKER_FOLDER, f"{here}/inside", os.path.dirname(worker.__file__))
            code = [f"{each}/{name}" for each in folders for name in files.names(each) if name.endswith((".py", ".c"))]
            code += [f"{here}/{name}.py" for name in ("stand_in", "internals", "problem", "unsteady")]
            identity = digest("miopen", [files.state(each) for each in (path, *code)])
            self._opened = RememberedLibrary(workers, identity, context.answers, self._root)
        return self._opened

    def questions(self, document: Document, arch: Arch, files: RecordingFiles) -> Questions:
        declaration = self._declarations.setdefault(document.path, MiopenDeclaration(document, self._root))
        problems, configs = declaration.problems(arch.target, files), self._context.configs
        databases = Databases(()) if configs == "defaults" else declaration.databases(arch.target, files)
        library = self.library(files)
        declaration.check_solvers(library.description.solvers)
        if configs != "defaults":
            databases = with_own(databases, library.own_folder, arch.target, files)
        arch = replace(arch, num_cu=tuple(sorted(databases.counts.union(arch.num_cu))))
        description = library.description
        lacks_sources = (
            description.assembly_source and description.has_sources and not library.source(description.assembly_source)
        )
        uses_assembly = not lacks_sources or bool(document.top["include"] or self._context.source_dirs)
        if declaration.commands:
            programs = ProgramProblems(self._context, library, declaration, databases.files, files)
            programs.add_to(problems, arch, devices_of(arch, uses_assembly=uses_assembly))
        if configs in ("all", "defaults"):
            problems.places = {
                (each._replace(is_searched=configs == "all") if isinstance(each, ConvolutionProblem) else each): place
                for each, place in problems.places.items()
            }
        return Questions(declaration, problems, databases, arch, uses_assembly)

    def answers(self, library: RememberedLibrary, questions: Questions) -> Answers:
        def announce(new: Sequence[Question]) -> None:
            self._context.announce(f"asking {described(library, questions.arch, new)}", len(new), False)

        return library.answers(questions.all(), questions.databases.files, announce)


def described(library: RememberedLibrary, arch: Arch, questions: Sequence[Question]) -> str:
    """Words such as "MIOpen 3.4.0: 2 problems on gfx90a with 104, 110 CUs"."""
    problems = counted(len({question.problem for question in questions}), "problem")
    counts = ", ".join(map(str, sorted({question.device.num_cu for question in questions})))
    return f"MIOpen {library.description.version}: {problems} on {arch.target} with {counts} CUs"
