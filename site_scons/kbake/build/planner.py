"""Reads a solver's declaration, once, and plans it for each arch."""

from __future__ import annotations

import gc
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from kbake.backends.registry import LANGUAGES
from kbake.build.project import Project
from kbake.declare.document import Document, Keys
from kbake.declare.solver import Declaration, load_solver
from kbake.model.arch import Arch
from kbake.model.errors import DeclarationError, Mistakes
from kbake.plan.checks import check_declaration
from kbake.plan.expand import expand
from kbake.plan.findings import NO_FINDINGS, Findings
from kbake.plan.plan import Plan
from kbake.plan.sources import Sources
from kbake.store.snapshot import Watch

if TYPE_CHECKING:
    from kbake.build.miopen_solvers import MiopenSolvers


class _CheckedDocument(NamedTuple):
    """A solver.yaml that has passed its schema, as it is remembered."""

    json: str
    lines: tuple[tuple[Keys, int], ...]


class _Declared(NamedTuple):
    solver: str
    declaration: Declaration | None
    paths: dict[str, None]
    mistakes: tuple[str, ...]


class Planner:
    def __init__(self, project: Project, configs: str, open_miopen: Callable[[], MiopenSolvers]) -> None:
        self._open_miopen = open_miopen
        self._project = project
        self._configs = configs
        self._miopen: MiopenSolvers | None = None
        self._lock = threading.Lock()
        self._latest: _Declared | None = None
        """Only one solver's tuning is held at a time, so ask for all of its archs in a row."""

    @property
    def miopen(self) -> MiopenSolvers:
        with self._lock:
            self._miopen = self._miopen or self._open_miopen()
            return self._miopen

    def plan(self, solver: str, arch: Arch, findings: Findings = NO_FINDINGS) -> tuple[Plan, list[str]]:
        """A solver's plan, and the paths of all the files that it depends on."""
        spec, snapshot = self._project.spec, self._project.snapshot
        if not self._latest or self._latest.solver != solver:
            self._latest = self._declare(solver)
        _, declaration, paths, messages = self._latest
        mistakes, watch = Mistakes(*messages), Watch(snapshot)
        if declaration:
            with mistakes.at(declaration.document.path):
                sources = Sources(watch, snapshot.root, declaration.folder, spec.source_dirs, LANGUAGES, spec.common)
                if declaration.document.top["miopen"]:
                    plan = self.miopen.plan(declaration, arch, sources, watch)
                else:
                    plan = expand(declaration, arch, self._configs, sources, sound=not messages, findings=findings)
        mistakes.check()
        return plan, list(paths | watch.paths)

    def _declare(self, solver: str) -> _Declared:
        watch, mistakes, declaration = Watch(self._project.snapshot), Mistakes(), None
        try:
            with mistakes.at():
                document = self.document(solver)
                watch.state(document.path)
                declaration = load_solver(watch, document, self._project.profiles, LANGUAGES, mistakes)
                check_declaration(declaration, mistakes)
            mistakes.check()
        except DeclarationError as error:
            return _Declared(solver, declaration, watch.paths, error.args)
        return _Declared(solver, declaration, watch.paths, ())

    def document(self, solver: str) -> Document:
        """It is remembered, because loading yaml and jsonschema takes longer than planning a large solver."""
        path = f"{self._project.spec.kernels}/{solver}/solver.yaml"

        def check(files: Watch) -> _CheckedDocument:
            from kbake.declare.solver_file import read_solver_file

            document = read_solver_file(files, path, LANGUAGES)
            return _CheckedDocument(json.dumps(document.data), tuple(document.lines.items()))

        name = f"{self._project.spec.package.name}/declarations/{solver}"
        checked = self._project.memo.remember(name, _CheckedDocument, path, check)
        return Document(path, json.loads(checked.json), dict(checked.lines))


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Planning makes millions of tuples and no cycles; the collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # the plans last to the end
        if was_enabled:
            gc.enable()
