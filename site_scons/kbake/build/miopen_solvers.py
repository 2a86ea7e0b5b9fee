"""Plans the solvers that have a `miopen` section, and checks a kernel DB against the library that they ask."""

import os
import sqlite3
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kbake.build.folders import Folders
from kbake.build.project import Project
from kbake.build.report import Asked
from kbake.build.run import Run
from kbake.build.settings import Settings
from kbake.declare.document import Document
from kbake.declare.solver import Declaration
from kbake.miopen import stand_in
from kbake.miopen.answers import Answers, RememberedLibrary
from kbake.miopen.check import check_kernel_dbs, solvers_by_problem
from kbake.miopen.databases import Databases, merged
from kbake.miopen.declaration import MiopenDeclaration
from kbake.miopen.library import LibrarySearch, find_library, hiprtc_header, own_folder
from kbake.miopen.problem_files import ProblemList
from kbake.miopen.shared_object import imported_functions
from kbake.miopen.sources import source_files
from kbake.miopen.targets import Needs, listed, make_plan
from kbake.miopen.workers import SECONDS_FOR_A_PROBLEM, Question, Workers, devices_of
from kbake.model.arch import Arch
from kbake.model.digest import digest, sha256
from kbake.model.errors import DeclarationError, KbakeError
from kbake.model.miopen_use import MiopenUse
from kbake.model.quantity import counted
from kbake.model.tool_version import ToolVersion
from kbake.plan.coverage import Coverage
from kbake.plan.key_jobs import KeyJobs, MiopenBuild
from kbake.plan.plan import Plan
from kbake.plan.sources import Sources
from kbake.store.atomic import write_file
from kbake.store.file_set import is_in_place
from kbake.store.memo import Records
from kbake.store.snapshot import Watch


class _Questions(NamedTuple):
    """What one solver asks for one arch."""

    declaration: MiopenDeclaration
    problems: ProblemList
    databases: Databases
    arch: Arch
    """With the CU counts of the DBs besides its own."""

    def all(self) -> list[Question]:
        return [Question(device, problem) for device in devices_of(self.arch) for problem in self.problems.places]


class MiopenSolvers:
    def __init__(
        self,
        project: Project,
        run: Run,
        settings: Settings,
        environ: Mapping[str, str],
        folders: Folders,
        records: Records,
    ) -> None:
        self._project = project
        self._run = run
        self._settings = settings
        self._environ = environ
        self._folders = folders
        self._records = records
        self._search = LibrarySearch(*project.miopen_search)
        self._declarations: dict[str, MiopenDeclaration] = {}
        self._opened: RememberedLibrary | None = None
        self._lock = threading.RLock()

    def plan(self, declaration: Declaration, arch: Arch, sources: Sources, files: Watch) -> Plan:
        """A fault of the library is put into the plan, so that all else can be compiled before the build fails."""
        empty = Plan(declaration.solver, "", arch, Coverage("not_applicable", "MIOpen knows no such GPU"), arch.num_cu)
        if arch.target.vendor != "amd" or arch.target.is_generic:
            return empty
        with self._lock:
            questions = self._questions(declaration.document, arch, files)
            try:
                return self._plan(declaration, questions, sources, files)
            except DeclarationError:
                raise
            except KbakeError as error:
                return replace(empty, failures=[f"{declaration.document.place('miopen')}: {error}"])

    def check(self, documents: Sequence[Document], arch: Arch, num_cu: int | None, name: str, path: str) -> None:
        """Raises unless MIOpen finds all its kernels in the file, which is to be the kernel DB of that name.

        A problem is left out if it passed in an earlier build, with the same objects under its keys.
        """
        with self._lock, closing(sqlite3.connect(Path(path).as_uri() + "?immutable=1", uri=True)) as database:
            rows = database.execute("SELECT kernel_name, kernel_args, kernel_hash FROM kern_db")
            objects = {(kernel, args): md5 for kernel, args, md5 in rows}
            files = Watch(self._project.snapshot)
            library, asked = self._library(files), [self._questions(each, arch, files) for each in documents]
            databases = merged(each.databases.files for each in asked)
            for questions in asked:
                choice, marks = questions.declaration.choice, {}
                for question, answer in self._answers(library, questions).by_question.items():
                    if num_cu in (None, question.device.num_cu):
                        held = [objects.get(key) for run in answer if choice.keeps(run.solver) for key in run.keys]
                        marks[question] = bytes.fromhex(digest(library.key(question, databases), choice, held))[:16]
                record = (
                    f"{self._project.spec.package.name}/checked/{digest(questions.declaration.document.path, name)}"
                )
                passed = set(self._records.get(record, tuple[bytes, ...]) or ())
                # One problem is always tried, which shows that MIOpen can open the file.
                changed = [question for question, mark in marks.items() if mark not in passed] or list(marks)[:1]
                self._announce(library, f"checking {name} with", arch, changed)
                folder = library.system_folder(databases)
                verdict = check_kernel_dbs(library.workers, folder, {name: path}, changed, choice)
                causes = {each: ", ".join(solvers) for each, solvers in solvers_by_problem(verdict.misses).items()}
                if causes := causes | dict(verdict.failures):
                    raise KbakeError(
                        f"{name} is not published, as MIOpen would still compile or fail for "
                        f"{listed(list(causes), questions.problems, causes)}\n"
                        "Give every solver of the package the same `db`, or build again in a new build folder."
                    )
                self._records.put(record, tuple(marks.values()))

    def _plan(self, declaration: Declaration, questions: _Questions, sources: Sources, files: Watch) -> Plan:
        declared, problems, databases, arch = questions
        library = self._library(files)
        declared.check_solvers(library.description.solvers)
        answers = self._answers(library, questions)
        needs = Needs(answers.by_question, problems, declared.choice)
        build = self._sources(library, {key.name.rpartition(".")[0] for key in needs.keys}, files)
        plan = make_plan(declaration, arch, needs, KeyJobs(declaration, arch, sources, build), len(problems.places))
        plan.warnings += [*problems.warnings, *databases.warnings, *self._warnings(library, questions, needs)]
        if answers.failures:
            plan.failures.append(
                f"{library.workers.library} gave no answer for "
                f"{listed(list(answers.failures), problems, answers.failures)}\n"
                "Remove those from the list, or name another library with miopen=. If it is only slow, raise timeout=."
            )
        plan.miopen = MiopenUse(
            ToolVersion(f"MIOpen {library.description.version}", files.state(library.workers.library) or ""),
            self._project.miopen_search,
            digest(list(problems.places), declared.choice, databases.files),
            databases.files if declared.packages_databases else (),
            needs.configs(),
            arch.num_cu,
            own_folder(library.workers.library),
        )
        return plan

    def _warnings(self, library: RememberedLibrary, questions: _Questions, needs: Needs) -> list[str]:
        place, target = questions.declaration.document.place("miopen"), questions.arch.target
        warnings = []
        if unserved := needs.unserved():
            warnings.append(f"on {target}, MIOpen has no solver for {listed(unserved, questions.problems)}")
        elif not needs.keys:
            warnings.append(f"{place}: the solvers that are left need no kernel on {target}")
        own = Path(own_folder(library.workers.library))
        if not questions.declaration.has_databases and any(own.glob(f"{target.processor}*.db*")):
            warnings.append(f"{place}: MIOpen will ask for the tuned configs of {own}; add `db: {own}` to build them")
        return warnings

    def _questions(self, document: Document, arch: Arch, files: Watch) -> _Questions:
        declaration = self._declarations.setdefault(document.path, MiopenDeclaration(document, self._folders.root))
        problems = declaration.problems(files)
        is_tuned = self._settings.configs != "defaults"
        databases = declaration.databases(arch.target, files) if is_tuned else Databases(())
        counts = tuple(sorted(databases.counts.union(arch.num_cu)))
        return _Questions(declaration, problems, databases, replace(arch, num_cu=counts))

    def _answers(self, library: RememberedLibrary, questions: _Questions) -> Answers:
        announce = partial(self._announce, library, "asking", questions.arch)
        return library.answers(questions.all(), questions.databases.files, announce)

    def _announce(self, library: RememberedLibrary, verb: str, arch: Arch, questions: Sequence[Question]) -> None:
        problems = counted(len({question.problem for question in questions}), "problem")
        counts = ", ".join(map(str, sorted({question.device.num_cu for question in questions})))
        version = library.description.version
        self._run.console.note(f"kbake: {verb} MIOpen {version}: {problems} on {arch.target} with {counts} CUs")
        self._run.report.add(Asked(len(questions), is_check=verb != "asking"))

    def _library(self, files: Watch) -> RememberedLibrary:
        path = find_library(self._search, files)
        if not self._opened:
            has_timeout = self._settings.timeout != Settings.timeout
            timeout = self._settings.timeout if has_timeout else SECONDS_FOR_A_PROBLEM
            workers = Workers(path, self._environ, self._run.mode.jobs, timeout)
            self._run.on_close(workers.close)
            folder = os.path.dirname(stand_in.SOURCE)
            code = [f"{folder}/{name}" for name in files.names(folder) if name.endswith((".py", ".c"))]
            identity = digest("miopen", [files.state(each) for each in (path, stand_in.__file__, *code)])
            self._opened = RememberedLibrary(workers, identity, self._run.store, self._folders.root)
        return self._opened

    def _sources(self, library: RememberedLibrary, names: set[str], files: Watch) -> MiopenBuild:
        """Puts the library's headers, and those of its sources that it has, where the compiler can read them."""
        path, description = library.workers.library, library.description
        hip_version = tuple(map(int, description.hip_version.split(".")))
        header = hiprtc_header(path, hip_version[0], self._search, files)
        contents = source_files(library, names, header)
        folder = f"{self._folders.build}/miopen/{digest(files.state(path), sha256(header))[:16]}"
        if changed := [name for name, content in contents.items() if not is_in_place(f"{folder}/{name}", content)]:
            if not self._run.holds_folder:  # as in a dry run
                folder, changed = library.workers.new_folder(), list(contents)
            for name in changed:
                write_file(f"{folder}/{name}", contents[name])
                self._project.snapshot.note_own_file(f"{folder}/{name}", sha256(contents[name]))
        uses_comgr = any(name.startswith("amd_comgr_") for name in imported_functions(path))
        return MiopenBuild(hip_version, uses_comgr, folder, contents.keys())
