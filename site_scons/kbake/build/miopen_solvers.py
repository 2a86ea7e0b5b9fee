"""Plans the solvers that have a `miopen` section, from what the library answers."""

from dataclasses import replace
from pathlib import Path

from kbake.build.folders import Folders
from kbake.build.miopen_questions import MiopenAsker, Questions
from kbake.build.project import Project
from kbake.build.run import Run
from kbake.declare.solver import Declaration
from kbake.miopen.answers import RememberedLibrary
from kbake.miopen.library import hiprtc_header, own_folder
from kbake.miopen.shared_object import imported_functions
from kbake.miopen.sources import source_files
from kbake.miopen.targets import Needs, listed, make_plan
from kbake.model.arch import Arch
from kbake.model.digest import digest, sha256
from kbake.model.errors import DeclarationError, KbakeError
from kbake.model.miopen_use import MiopenUse
from kbake.model.tool_version import ToolVersion
from kbake.plan.coverage import Coverage
from kbake.plan.key_jobs import KeyJobs, MiopenBuild
from kbake.plan.plan import Plan
from kbake.plan.sources import Sources
from kbake.store.atomic import write_file
from kbake.store.file_set import is_in_place
from kbake.store.snapshot import Watch


class MiopenSolvers:
    def __init__(self, asker: MiopenAsker, project: Project, run: Run, folders: Folders) -> None:
        self.asker = asker
        self._project = project
        self._run = run
        self._folders = folders

    def plan(self, declaration: Declaration, arch: Arch, sources: Sources, files: Watch) -> Plan:
        """A fault of the library is put into the plan, so that all else can be compiled before the build fails."""
        empty = Plan(declaration.solver, "", arch, Coverage("not_applicable", "MIOpen knows no such GPU"), arch.num_cu)
        if arch.target.vendor != "amd" or arch.target.is_generic:
            return empty
        with self.asker.lock:
            questions = self.asker.questions(declaration.document, arch, files)
            try:
                return self._plan(declaration, questions, sources, files)
            except DeclarationError:
                raise
            except KbakeError as error:
                return replace(empty, failures=[f"{declaration.document.place('miopen')}: {error}"])

    def _plan(self, declaration: Declaration, questions: Questions, sources: Sources, files: Watch) -> Plan:
        declared, problems, databases, arch = questions
        library = self.asker.library(files)
        declared.check_solvers(library.description.solvers)
        answers = self.asker.answers(library, questions)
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
            library.workers.library,
        )
        return plan

    def _warnings(self, library: RememberedLibrary, questions: Questions, needs: Needs) -> list[str]:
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

    def _sources(self, library: RememberedLibrary, names: set[str], files: Watch) -> MiopenBuild:
        """Puts the library's headers, and those of its sources that it has, where the compiler can read them."""
        path, description = library.workers.library, library.description
        hip_version = tuple(map(int, description.hip_version.split(".")))
        header = hiprtc_header(path, hip_version[0], self.asker.search, files)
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
