"""One package's folders: its solvers and archs, read only as far as a build needs them."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from kbake.build.workspace import Workspace
from kbake.model.arch import Arch
from kbake.model.errors import DeclarationError, KbakeError, Mistakes, brief, suggest
from kbake.model.naming import SOLVER_NAME
from kbake.model.package import Package
from kbake.model.target import TargetId
from kbake.plan.archs import make_arch
from kbake.store.snapshot import State, Watch

if TYPE_CHECKING:
    from kbake.declare.solver import Declaration
    from kbake.plan.plan import Plan

_SHIPPED_PROFILES = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "arch_profiles")


class Project:
    def __init__(
        self,
        workspace: Workspace,
        package: Package,
        kernels: str,
        arch_profiles: str,
        source_dirs: Sequence[str],
    ) -> None:
        self.workspace = workspace
        self.package = package
        self.kernels = workspace.shown(kernels)
        self.source_dirs = tuple(
            workspace.shown(os.path.normpath(os.path.join(workspace.root, folder)))
            for folder in (*workspace.settings.source_dirs, *source_dirs)
        )
        self._profile_folders = (_SHIPPED_PROFILES, workspace.shown(arch_profiles))
        self._declared: dict[str, tuple[Declaration | None, dict[str, State], tuple[str, ...]]] = {}

    @cached_property
    def profiles(self) -> dict[str, Any]:
        def load(files: Watch) -> dict[str, Any]:
            from kbake.declare.profiles import load_profiles

            return load_profiles(files, self._profile_folders)

        return dict(self.workspace.memo.remember(f"{self.package.name}/profiles", self._profile_folders, load))

    def archs(self, names: Sequence[str]) -> list[Arch]:
        workspace, profiles = self.workspace, self.profiles
        targets = [TargetId.parse(name) for name in names if name != "all"]
        if "all" in names:
            targets += filter(workspace.toolbox.accepts, map(TargetId, profiles))
        archs = []
        mistakes = Mistakes()
        for target in dict.fromkeys(targets):
            with mistakes.at():
                archs.append(make_arch(target, profiles, workspace.settings.num_cu))
        mistakes.check()
        return archs

    def solvers(self) -> list[str]:
        """The names of the solvers that the variables leave in."""
        snapshot, settings = self.workspace.snapshot, self.workspace.settings
        mistakes = Mistakes()
        found = []
        for name in snapshot.names(self.kernels):
            folder = f"{self.kernels}/{name}"
            files = [each for each in snapshot.names(folder) if each.lower() in ("solver.yaml", "solver.yml")]
            if name.startswith("."):
                continue
            self._warn_of_misplaced(folder, is_solver=bool(files))
            if not files:
                continue
            found.append(name)
            if name in settings.exclude:
                continue
            if "solver.yaml" not in files:
                mistakes.add(f"{folder}/{files[0]}: rename the file to solver.yaml")
            if not re.fullmatch(SOLVER_NAME, name):
                mistakes.add(f"{folder}: bad solver name {brief(name)}; use letters, digits and _ . + -")
        for name in settings.solver:
            if name not in found:
                mistakes.add(f"solver={name}: no {self.kernels}/{name}/solver.yaml; {suggest(name, found)}")
        for name in settings.exclude:
            if name not in found:
                self.workspace.progress.warn(f"exclude={name}: there is no such solver in {self.kernels}")
        mistakes.check()
        kept = [name for name in found if name in (settings.solver or found) and name not in settings.exclude]
        if not kept:
            remedy = "loosen solver= or exclude=" if found else f"add one, as {self.kernels}/NAME/solver.yaml"
            raise KbakeError(f"no solver to build in {self.kernels}; {remedy}")
        return kept

    def plan(self, solver: str, arch: Arch) -> tuple[Plan, dict[str, State]]:
        """A solver's plan, and all the files that it depends on."""
        from kbake.plan.expand import expand
        from kbake.plan.sources import Sources

        workspace = self.workspace
        if solver not in self._declared:
            self._declared[solver] = self._declare(solver)
        declaration, inputs, messages = self._declared[solver]
        mistakes = Mistakes(*messages)
        watch = Watch(workspace.snapshot)
        if declaration:
            with mistakes.at(declaration.document.path):
                sources = Sources(watch, workspace.root, declaration.folder, self.source_dirs)
                plan = expand(declaration, arch, workspace.settings.configs, sources, sound=not messages)
        mistakes.check()
        return plan, inputs | watch.inputs

    def record_name(self, solver: str, arch: Arch) -> str:
        """Where the records of a solver on an arch are kept."""
        return f"{self.package.name}/{arch.target.slug}/{solver}"

    def forget(self, solver: str) -> None:
        """Frees a solver's tuning, once every arch has been planned."""
        self._declared.pop(solver, None)

    def _warn_of_misplaced(self, folder: str, *, is_solver: bool) -> None:
        names, warn = self.workspace.snapshot.names, self.workspace.progress.warn
        for name in names(folder):
            path = f"{folder}/{name}"
            if is_solver and re.fullmatch(r"tuning.*\.csv", name, re.IGNORECASE):
                warn(f"{path} is not read as tuning; move it into {folder}/tuning/")
            elif not is_solver and "solver.yaml" in names(path):
                warn(f"{path} is not built, because it is nested; move it to {self.kernels}/{name}")

    def _declare(self, solver: str) -> tuple[Declaration | None, dict[str, State], tuple[str, ...]]:
        from kbake.declare.solver import load_solver
        from kbake.plan.checks import check_declaration

        watch = Watch(self.workspace.snapshot)
        mistakes = Mistakes()
        declaration = None
        try:
            with mistakes.at():
                declaration = load_solver(watch, f"{self.kernels}/{solver}", self.profiles, mistakes)
                check_declaration(declaration, mistakes)
            mistakes.check()
        except DeclarationError as error:
            return declaration, watch.inputs, error.args
        return declaration, watch.inputs, ()
