"""One package's folders: which solvers and archs it has."""

import json
import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from kbake.backends.registry import LANGUAGES
from kbake.backends.toolbox import Toolbox
from kbake.declare.document import Document, Keys
from kbake.formats.interface import ExportOptions
from kbake.libraries.interface import Section
from kbake.libraries.registry import SECTIONS
from kbake.model.arch import Arch, Profile
from kbake.model.digest import digest
from kbake.model.errors import KbakeError, Mistakes, brief, suggest
from kbake.model.lazy import locked_property
from kbake.model.name_patterns import SOLVER_NAME
from kbake.model.target import TargetId
from kbake.pipeline.settings import Settings
from kbake.pipeline.spec import PackageSpec
from kbake.plan.archs import SHIPPED_PROFILES, make_arch
from kbake.store.hashes import FileHashes
from kbake.store.memo import ChainedMemo, Memo, Records
from kbake.store.snapshot import RecordingFiles, Snapshot

_TABLE_SUFFIXES = r"(\.(csv|tsv|txt|xls[xmb]?|ods|numbers))+"
_LIKE_PROBLEMS = re.compile(rf"problems?( ?\(\d+\))?{_TABLE_SUFFIXES}", re.IGNORECASE)
_LIKE_TUNING = re.compile(rf"(tuning.*|gfx[0-9a-f]+|sm_\d+[af]?){_TABLE_SUFFIXES}", re.IGNORECASE)
_PROBLEM_FILES = ("problems.csv", "problems.tsv")

_MOST_SOURCES_NAMED = 8


class _CheckedDocument(NamedTuple):
    """A solver.yaml that has passed its schema, as it is remembered."""

    json: str
    lines: tuple[tuple[Keys, int], ...]


class Project:
    """It sees the files as they are when it first looks at each, so it is made once the package's inputs are."""

    def __init__(
        self, spec: PackageSpec, settings: Settings, environ: Mapping[str, str], hashes: FileHashes, records: Records
    ) -> None:
        self.spec = spec
        self.snapshot = Snapshot(hashes)
        self.memo = Memo(records, self.snapshot)
        self.toolbox = Toolbox(settings.tools, settings.pass_env, environ, ChainedMemo(self.memo).remember)
        self._environ = environ
        self._settings = settings

    @locked_property
    def profiles(self) -> Mapping[str, Profile]:
        folders = (SHIPPED_PROFILES, self.spec.arch_profiles)

        def load(files: RecordingFiles) -> dict[str, Profile]:
            from kbake.declare.profiles import load_profiles  # loads yaml and jsonschema

            return load_profiles(files, folders)

        return self.memo.remember(f"{self.spec.package.name}/profiles", dict[str, Profile], folders, load)

    def targets(self, names: Sequence[str]) -> list[TargetId]:
        """The target IDs that `arch=` stands for. Only `all` needs the profiles and the toolchain."""
        targets = [TargetId.parse(name) for name in names if name != "all"]
        return list(dict.fromkeys([*targets, *(self._all_targets() if "all" in names else ())]))

    def archs(self, targets: Sequence[TargetId]) -> list[Arch]:
        profiles, archs = self.profiles, []
        mistakes = Mistakes()
        for target in targets:
            with mistakes.at():
                archs.append(make_arch(target, profiles, self._settings.num_cu))
        mistakes.check()
        return archs

    def document(self, solver: str) -> Document:
        """It is remembered, because loading yaml and jsonschema takes longer than planning a large solver."""
        path = f"{self.spec.kernels}/{solver}/solver.yaml"

        def check(files: RecordingFiles) -> _CheckedDocument:
            from kbake.declare.solver_file import read_solver_file

            document = read_solver_file(files, path, LANGUAGES, {key: each.schema for key, each in SECTIONS.items()})
            return _CheckedDocument(json.dumps(document.data), tuple(document.lines.items()))

        checked = self.memo.remember(f"{self.spec.package.name}/declarations/{solver}", _CheckedDocument, path, check)
        return Document(path, json.loads(checked.json), dict(checked.lines))

    def provider_facts(self, section: str) -> str:
        """A hash of the variables that decide a provider's plans. A relative path among them moves with the project."""
        given = {**self._environ, **self._settings.variables}
        return digest([given.get(name, "") for name in SECTIONS[section].variables], self.snapshot.root)

    def export_options(self, targets: Sequence[TargetId]) -> ExportOptions:
        settings, archs = self._settings, self.archs(targets)
        return ExportOptions(
            self.spec.package,
            archs,
            settings.format,
            settings.variables,
            self._environ,
            self.snapshot.root,
            partial(self._python_version, targets),
        )

    def solver_folders(self) -> list[str]:
        """The names of all its solvers."""
        names = [name for name in self.snapshot.names(self.spec.kernels) if not name.startswith(".")]
        return [name for name in names if self._declaration_files(name)]

    def solvers(self, elsewhere: Callable[[], Sequence[str]], warn: Callable[[str], None]) -> list[str]:
        """The solvers that the variables leave in. `elsewhere` gives those of the build's other packages."""
        kernels, settings, found = self.spec.kernels, self._settings, self.solver_folders()
        self._warn_of_misplaced(found, warn)
        kept = self._kept(found)
        mistakes = Mistakes()
        for name in kept:
            if "solver.yaml" not in (files := self._declaration_files(name)):
                mistakes.add(f"{kernels}/{name}/{files[0]}: rename the file to solver.yaml")
            if not re.fullmatch(SOLVER_NAME, name):
                mistakes.add(f"{kernels}/{name}: bad solver name {brief(name)}; use letters, digits and _ . + -")
        for name in settings.solver:
            if name not in found and name not in elsewhere():
                mistakes.add(self.no_such_solver(name))
        for name in settings.exclude:
            if name not in found and name not in elsewhere():
                warn(f"exclude={name}: there is no such solver in {kernels}")
        mistakes.check()
        if not found:
            sources = shlex.join(self._loose_sources()[:_MOST_SOURCES_NAMED])
            other = f", or let `kbake init {sources}` write them" if sources else ""
            raise KbakeError(f"no solver to build in {kernels}; add one, as {kernels}/NAME/solver.yaml{other}")
        return kept

    def _loose_sources(self) -> list[str]:
        """The files that may hold kernels, in the folder of solvers, one level below it, and beside it."""
        kernels, names = self.spec.kernels, self.snapshot.names
        folders = [kernels, *(f"{kernels}/{name}" for name in names(kernels)), os.path.dirname(kernels)]
        paths = (os.path.join(folder, name) for folder in folders for name in names(folder or "."))
        return [
            path for path in paths if (language := LANGUAGES.guess(path)) and language.outline and path != "setup.py"
        ]

    def no_such_solver(self, name: str) -> str:
        return f"solver={name}: no {self.spec.kernels}/{name}/solver.yaml; {suggest(name, self.solver_folders())}"

    def _kept(self, solvers: Sequence[str]) -> list[str]:
        settings = self._settings
        return [name for name in solvers if name in (settings.solver or solvers) and name not in settings.exclude]

    def _all_targets(self) -> list[TargetId]:
        """The profiles that the compilers of the kept solvers accept."""
        kept = self._kept(self.solver_folders())
        paths = [f"{self.spec.kernels}/{name}/{self._declaration_files(name)[0]}" for name in kept]

        def read(files: RecordingFiles) -> tuple[tuple[str, ...], ...]:
            from kbake.declare.kernel_kinds import kernel_kinds  # loads yaml

            return kernel_kinds(files, paths, LANGUAGES)

        name, known = f"{self.spec.package.name}/kinds", list(map(TargetId, self.profiles))
        languages, vendors = self.memo.remember(name, tuple[tuple[str, ...], ...], paths, read)
        languages += tuple(each.language for each in self._sections(kept) if each.language)
        if vendors and not languages:
            return [each for each in known if each.vendor in vendors]
        return self.toolbox.accepted(known, languages)

    def _sections(self, solvers: Sequence[str]) -> list[Section]:
        """Those that the solvers have. A faulty declaration is reported when it is planned."""
        found = []
        for solver in solvers:
            with suppress(KbakeError):
                found += [section for key, section in SECTIONS.items() if self.document(solver).top[key]]
        return found

    def _python_version(self, targets: Sequence[TargetId]) -> str:
        for section in self._sections(self._kept(self.solver_folders())):
            if section.holds_python_modules and targets:
                return self.toolbox.identity(section.language, targets[0]).python_version
        return ""

    def _declaration_files(self, name: str) -> list[str]:
        names = self.snapshot.names(f"{self.spec.kernels}/{name}")
        return [each for each in names if each.lower() in ("solver.yaml", "solver.yml")]

    def _warn_of_misplaced(self, solvers: Sequence[str], warn: Callable[[str], None]) -> None:
        names, kernels = self.snapshot.names, self.spec.kernels
        for outer in (name for name in names(kernels) if not name.startswith(".")):
            for name in names(folder := f"{kernels}/{outer}"):
                if (
                    outer in solvers
                    and (words := self._why_unread(folder, name))
                    and not self._is_declared(outer, name)
                ):
                    warn(f"{folder}/{name} {words}")
                elif outer not in solvers and "solver.yaml" in names(f"{folder}/{name}"):
                    warn(f"{folder}/{name} is not built, because it is nested; move it to {kernels}/{name}")

    def _is_declared(self, solver: str, name: str) -> bool:
        """A library's section may well name a problems.txt."""
        with suppress(KbakeError):
            return name in json.dumps([self.document(solver).top[key].data for key in SECTIONS], ensure_ascii=False)
        return False

    def _why_unread(self, folder: str, name: str) -> str | None:
        """The warning for an entry of a solver's folder that looks like its tuning or its problems, but is not read."""
        entries, lower = self.snapshot.names(folder), name.lower()
        if lower in ("tuning", *_PROBLEM_FILES):
            path = os.path.join(self.snapshot.root, folder, lower)
            if name == lower or (lower not in entries and os.path.exists(path)):  # a file system may ignore case
                return None
        is_text_table = lower.endswith((".csv", ".tsv"))
        if lower in ("tuning", "tunings", "problems"):
            if not any(each.lower().endswith((".csv", ".tsv")) for each in self.snapshot.names(f"{folder}/{name}")):
                return None
            place = "rows in problems.csv" if lower == "problems" else "files in tuning/, in lower case"
            return f"is not read; put its {place}"
        # Beside the files that are read, a spreadsheet is most likely what they were saved from.
        if _LIKE_PROBLEMS.fullmatch(name):
            if not (read := [each for each in _PROBLEM_FILES if each in entries]):
                return f"is not read as problems; {'rename it to' if is_text_table else 'save it as'} problems.csv"
            return f"is not read as problems; move its rows into {read[0]}" if is_text_table else None
        if _LIKE_TUNING.fullmatch(name):
            if is_text_table:
                return f"is not read as tuning; move it into {folder}/tuning/"
            return None if "tuning" in entries else f"is not read as tuning; save it as CSV in {folder}/tuning/"
        return None
