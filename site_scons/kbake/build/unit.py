"""One solver on one arch: skipped whole if nothing that it read has changed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kbake.build.project import Project
from kbake.build.stamp import Stamp
from kbake.model.arch import Arch

if TYPE_CHECKING:
    from kbake.build.expansion import Expansion


class Unit:
    def __init__(self, project: Project, solver: str, arch: Arch) -> None:
        self.project = project
        self.workspace = workspace = project.workspace
        self.solver = solver
        self.arch = arch
        self.name = project.record_name(solver, arch)
        self.expansion: Expansion | None = None
        self._context = (
            *(project.kernels, project.source_dirs, workspace.settings.configs),
            *(arch.to_manifest(), list(project.profiles)),
        )
        found = workspace.memo.get(f"{self.name}.stamp", self._context)
        self.stamp = stamp = Stamp(*found) if found else None
        if stamp and any(workspace.facts(language, arch.target) != facts for language, facts in stamp.facts.items()):
            self.stamp = None

    @property
    def stale(self) -> dict[int, str]:
        """The jobs that must run, each with the reason."""
        return self.expansion.ledger.stale if self.expansion else {}

    def expand(self) -> Expansion:
        if self.expansion is None:
            from kbake.build.expansion import Expansion

            self.expansion = Expansion(self.project, self.solver, self.arch)
            self.stamp = None if self.stale else self.stamp
        return self.expansion

    def finish(self) -> Stamp:
        """Takes stock once every job has its result."""
        if self.stamp is None:
            stamp, inputs = self.expand().take_stock()
            if inputs is not None:
                self.workspace.memo.put(f"{self.name}.stamp", self._context, inputs, stamp)
            self.stamp = stamp
        return self.stamp
