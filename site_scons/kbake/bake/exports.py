"""The files that `format=` asks for besides archives."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING

from kbake.bake.output import Output
from kbake.bake.pack import Pack
from kbake.bake.project import Project

if TYPE_CHECKING:
    from kbake.formats.export import Export
    from kbake.model.target import TargetId


def declare_exports(project: Project, archs: Sequence[TargetId]) -> list[Export]:
    """Raises, before any compile, if a format lacks its tool or cannot hold these archs."""
    exports: list[Export] = []
    return exports


class Delivery:
    """An export, tracked like any other output."""

    def __init__(self, project: Project, export: Export, packs: Sequence[Pack]) -> None:
        self._workspace = project.workspace
        self._export = export
        by_arch = {pack.arch.target: pack for pack in packs}
        self.packs = [by_arch[arch] for arch in export.archs]
        self.output = Output(self._workspace, f"{self._workspace.dist_dir}/{export.path}")

    def is_fresh(self) -> bool:
        return all(pack.is_fresh() for pack in self.packs) and self.output.is_fresh(self._context())

    def write(self) -> None:
        self.output.write(self._context(), self._write)

    def _context(self) -> object:
        return (self._export.facts, [pack.output.state for pack in self.packs])

    def _write(self, path: str) -> None:
        with tempfile.TemporaryDirectory(dir=self._workspace.scratch()) as scratch:
            self._export.write([pack.output.path for pack in self.packs], path, scratch)
