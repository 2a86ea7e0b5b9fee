"""The `miopen` section of a solver.yaml."""

import os
from collections.abc import Collection
from typing import NamedTuple

from kbake.declare.commands import read_commands
from kbake.declare.document import Document
from kbake.libraries.miopen.databases import Databases, find_databases
from kbake.libraries.miopen.key_list import Key, for_arch, load_keys
from kbake.libraries.miopen.problem import KernelKey
from kbake.libraries.miopen.problem_files import ProblemList, load_problems
from kbake.libraries.miopen.worker.messages import BATCH_NORM, BIAS, FIND, LISTED
from kbake.model.errors import DeclarationError, KbakeError, Mistakes, brief, suggest
from kbake.model.files import HashedFiles
from kbake.model.target import TargetId


class SolverChoice(NamedTuple):
    """Which of MIOpen's solvers are wanted."""

    only: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()

    def keeps(self, solver: str) -> bool:
        return solver in (self.only or (solver,)) and solver not in self.excluded


def check_solver_name(name: str, known: Collection[str]) -> None:
    if name not in (*known, BATCH_NORM, BIAS, FIND, LISTED):
        raise KbakeError(f"this MIOpen has no solver {brief(name)}; {suggest(name, known)}")


class MiopenDeclaration:
    def __init__(self, document: Document, root: str) -> None:
        self.document = document
        self._section = section = document.top["miopen"]
        self._root = root
        self._problems: ProblemList | None = None
        self.choice = SolverChoice(section["solvers"].texts(), section["exclude"].texts())
        self.commands = read_commands(section["program"])
        if not (self.commands or section["problems"] or section["keys"]):
            raise DeclarationError(f"{section.place}: nothing says what to build; add `program`, `problems` or `keys`")
        self._keys: list[Key] | None = None
        self.packages_databases = bool(section["package_db"].value(True))

    def problems(self, target: TargetId, files: HashedFiles) -> ProblemList:
        """Those of its files. The caller may add to the result."""
        paths, key_paths = self._files("problems", files), self._files("keys", files)
        self._problems = self._problems or load_problems((os.path.join(self._root, path), path) for path in paths)
        found = ProblemList(dict(self._problems.places), list(self._problems.warnings))
        if self._keys is None:
            self._keys = [key for path in key_paths for key in load_keys(files, self._root, path)]
        if key_paths:
            keys, warnings = for_arch(self._keys, target, self._section["keys"].place)
            found.places |= {KernelKey(key.name, key.args): key.place for key in keys}
            found.warnings += warnings
        return found

    def _files(self, key: str, files: HashedFiles) -> list[str]:
        paths, mistakes = [], Mistakes()
        for item in self._section[key]:
            paths.append(path := self._path(item.text()))
            if not files.is_file(path):
                remedy = suggest(os.path.basename(path), files.names(os.path.dirname(path)))
                mistakes.add(f"{item.place}: no file {brief(path)}; {remedy}")
        mistakes.check()
        return paths

    def databases(self, target: TargetId, files: HashedFiles) -> Databases:
        try:
            return find_databases(map(self._path, self._section["db"].texts()), target, files)
        except KbakeError as error:
            raise DeclarationError(f"{self._section['db'].place}: {error}") from None

    def check_solvers(self, known: Collection[str]) -> None:
        mistakes = Mistakes()
        for item in (*self._section["solvers"], *self._section["exclude"]):
            with mistakes.at(item.place):
                check_solver_name(item.text(), known)
        mistakes.check()

    def _path(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.document.path), os.path.expanduser(name)).rstrip("/")
