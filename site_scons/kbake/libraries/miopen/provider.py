"""Plans the solvers that have a `miopen` section, from what the library answers."""

import os
from collections.abc import Sequence
from dataclasses import replace

from kbake.declare.document import Document
from kbake.formats.interface import Export
from kbake.libraries.interface import Context
from kbake.libraries.miopen.answers import RememberedLibrary
from kbake.libraries.miopen.build_check import KernelDbCheck
from kbake.libraries.miopen.key_jobs import KeyJobs, MiopenBuild, solver_of_keys
from kbake.libraries.miopen.library import hiprtc_header
from kbake.libraries.miopen.questions import MiopenAsker, Questions
from kbake.libraries.miopen.shared_object import imported_functions
from kbake.libraries.miopen.sources import source_files
from kbake.libraries.miopen.targets import Needs, listed, make_plan
from kbake.libraries.miopen.use import ATTACHMENT, SECTION, TOOL, BuiltFor, MiopenUse
from kbake.libraries.miopen.worker.messages import NO_ASSEMBLY
from kbake.model.arch import Arch
from kbake.model.digest import digest, sha256
from kbake.model.errors import DeclarationError, KbakeError
from kbake.model.provided import Provided
from kbake.model.record import to_json
from kbake.model.tool_version import ToolVersion
from kbake.plan.coverage import Coverage
from kbake.plan.findings import Findings
from kbake.plan.plan import Plan
from kbake.plan.sources import Sources
from kbake.store.atomic import write_file
from kbake.store.file_set import is_in_place
from kbake.store.snapshot import RecordingFiles

_WITHOUT_ASSEMBLY = (
    "{} lacks the sources of its solvers in assembly, and its Find fails unless it runs with "
    f"{NO_ASSEMBLY}=0, which `kbake run` sets"
)


class MiopenProvider:
    def __init__(self, context: Context) -> None:
        self._asker = MiopenAsker(context)
        self._context = context

    def check(self, documents: Sequence[Document], arch: Arch, export: Export, path: str) -> None:
        if export.path.endswith(".kdb"):
            check = KernelDbCheck(self._asker, self._context)
            check.check(documents, arch, export.num_cu, os.path.basename(export.path), path)

    def plan(self, document: Document, arch: Arch, sources: Sources, files: RecordingFiles, findings: Findings) -> Plan:
        """A fault of the library is put into the plan, so that all else can be compiled before the build fails."""
        empty = Plan(
            solver_of_keys(document), "", arch, Coverage("not_applicable", "MIOpen knows no such GPU"), arch.num_cu
        )
        if arch.target.vendor != "amd" or arch.target.is_generic:
            return empty
        with self._asker.lock:
            try:
                return self._plan(document, self._asker.questions(document, arch, files), sources, files, findings)
            except DeclarationError:
                raise
            except KbakeError as error:
                return replace(empty, failures=[f"{document.place('miopen')}: {error}"])

    def _plan(
        self, document: Document, questions: Questions, sources: Sources, files: RecordingFiles, findings: Findings
    ) -> Plan:
        declared, problems, databases, arch, uses_assembly = questions
        library, place = self._asker.library(files), document.place("miopen")
        answers, path = self._asker.answers(library, questions), library.workers.library
        if answers.failures and not answers.by_question:
            problem, cause = next(iter(answers.failures.items()))
            raise KbakeError(
                f"{path} answers no question; for {problems.describe(problem)}: {cause}\n"
                "Name another library with miopen=. If it is only slow, raise timeout=."
            )
        needs = Needs(answers.by_question, problems, declared.choice)
        build = self._sources(library, {key.name.rpartition(".")[0] for key in needs.keys}, files)
        tool = ToolVersion(f"MIOpen {library.description.version}", files.state(path) or "")
        advice = "" if uses_assembly else _WITHOUT_ASSEMBLY.format(tool.version)
        gaps = [*problems.gaps, *needs.unsteady(tool.version), *filter(None, [advice])]
        plan = make_plan(document, arch, needs, KeyJobs(document, arch, sources, build), gaps, findings)
        plan.warnings += [*problems.warnings, *databases.warnings]
        if answers.failures:
            plan.failures.append(
                f"{path} gave no answer for {listed(list(answers.failures), problems, answers.failures)}\n"
                "Remove those from the list, or name another library with miopen=. If it is only slow, raise timeout=."
            )
        elif unserved := needs.unserved():
            plan.warnings.append(f"on {arch.target}, MIOpen has no solver for {listed(unserved, problems)}")
        elif problems.places and not needs.keys and not gaps:
            plan.warnings.append(f"{place}: the solvers that are left need no kernel on {arch.target}")
        packaged = tuple(each for each in databases.files if declared.packages_databases and not each.is_miopens_own)
        asked = digest(list(problems.places), declared.choice, [(each.name, each.sha256) for each in databases.files])
        use = MiopenUse(path, asked, packaged, arch.num_cu, library.own_folder)
        plan.provided = Provided(SECTION, {TOOL: tool}, to_json(use), needs.configs(), advice=advice)
        built_for = to_json(
            BuiltFor(tool.version, tool.fingerprint, library.description.db_folder, uses_assembly)
        ).encode()
        plan.attach = lambda objects: {ATTACHMENT: built_for}
        return plan

    def _sources(self, library: RememberedLibrary, names: set[str], files: RecordingFiles) -> MiopenBuild:
        """Puts the library's headers, and those of its sources that it has, where the compiler can read them."""
        path, description = library.workers.library, library.description
        hip_version = tuple(map(int, description.hip_version.split(".")))
        header = hiprtc_header(path, hip_version[0], self._asker.search, files)
        contents = source_files(library, names, header)
        folder = f"{self._context.kept_folder()}/miopen/{digest(files.state(path), sha256(header))[:16]}"
        for name, content in contents.items():
            if ".." in name.split("/"):  # the names may have come from the shared cache
                raise KbakeError(f"{path} is said to have a header named {name!r}; build without cache=")
            if not is_in_place(f"{folder}/{name}", content):
                write_file(f"{folder}/{name}", content)
                self._context.snapshot.note_own_file(f"{folder}/{name}", sha256(content))
        uses_comgr = any(name.startswith("amd_comgr_") for name in imported_functions(path))
        return MiopenBuild(hip_version, uses_comgr, folder, contents.keys())
