"""Reads a solver's declaration, once, and plans it for each arch."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kbake.backends.registry import LANGUAGES
from kbake.declare.document import Document
from kbake.declare.solver import Declaration, load_solver
from kbake.libraries.registry import SECTIONS
from kbake.model.arch import Arch
from kbake.model.errors import DeclarationError, Mistakes
from kbake.pipeline.project import Project
from kbake.pipeline.providers import Providers
from kbake.plan.checks import check_declaration
from kbake.plan.expand import expand
from kbake.plan.findings import NO_FINDINGS, Findings
from kbake.plan.plan import Plan
from kbake.plan.sources import Sources
from kbake.store.snapshot import RecordingFiles


class _Declared(NamedTuple):
    solver: str
    declaration: Declaration | None
    paths: dict[str, None]
    mistakes: tuple[str, ...]


class Planner:
    def __init__(self, project: Project, configs: str, providers: Providers) -> None:
        self._project = project
        self._configs = configs
        self._providers = providers
        self._latest: _Declared | None = None
        """Only one solver's tuning is held at a time, so ask for all of its archs in a row."""

    def plan(self, solver: str, arch: Arch, findings: Findings = NO_FINDINGS) -> tuple[Plan, RecordingFiles]:
        """A solver's plan, and all the files that it depends on."""
        spec, snapshot, document = self._project.spec, self._project.snapshot, self._project.document(solver)
        files, mistakes = RecordingFiles(snapshot), Mistakes()
        files.state(document.path)
        sources = Sources(
            files, snapshot.root, os.path.dirname(document.path), spec.source_dirs, LANGUAGES, spec.common
        )
        if section := next((key for key in SECTIONS if document.top[key]), None):
            with mistakes.at(document.path):
                plan = self._providers[section].plan(document, arch, sources, files, findings)
        else:
            if not self._latest or self._latest.solver != solver:
                self._latest = self._declare(solver, document)
            _, declaration, paths, messages = self._latest
            mistakes = Mistakes(*messages)
            files.paths |= paths
            if declaration:
                with mistakes.at(document.path):
                    plan = expand(declaration, arch, self._configs, sources, sound=not messages, findings=findings)
        mistakes.check()
        return plan, files

    def _declare(self, solver: str, document: Document) -> _Declared:
        watch, mistakes, declaration = RecordingFiles(self._project.snapshot), Mistakes(), None
        try:
            with mistakes.at():
                profiles = self._project.profiles
                models = [name for profile in profiles.values() for name in profile.models or ()]
                declaration = load_solver(watch, document, profiles, LANGUAGES, mistakes, models)
                check_declaration(declaration, mistakes)
            mistakes.check()
        except DeclarationError as error:
            return _Declared(solver, declaration, watch.paths, error.args)
        return _Declared(solver, declaration, watch.paths, ())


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
