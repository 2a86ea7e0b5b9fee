"""The files that `format=` asks for besides archives."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from importlib import import_module

from kbake.build.output import Output
from kbake.build.pack import Pack
from kbake.build.project import Project
from kbake.export.export import Export, ExportOptions
from kbake.model.arch import Arch
from kbake.model.files import refuse_placeholder

PACKAGE_FORMATS = ("deb", "rpm", "wheel")
_LARGEST_LICENSE_TEXT = 16 << 20


def declare_exports(project: Project, archs: Sequence[Arch]) -> dict[str, list[Export]]:
    """By format. Raises, before any compile, if a format lacks its tool or cannot hold these archs."""
    settings = project.workspace.settings
    order = ExportOptions(project.package, archs, settings.kdb_names, project.workspace.host)
    if any(name in PACKAGE_FORMATS for name in settings.format):
        order = order._replace(license_texts=_license_texts(project))
        if not project.package.license:
            project.workspace.progress.warn("the packages state no licence; give KernelPackage one, as license='MIT'")
    return {name: import_module(f"kbake.export.{name}").exports(order) for name in settings.format if name != "kbake"}


def _license_texts(project: Project) -> tuple[tuple[str, bytes], ...]:
    texts: dict[str, bytes] = {}
    for path in map(project.workspace.shown, dict.fromkeys(project.package.license_files)):
        text = project.workspace.snapshot.read(path, _LARGEST_LICENSE_TEXT)
        refuse_placeholder(path, text)
        name = re.sub(r"^\.|[^A-Za-z0-9._+-]", "_", os.path.basename(path))
        while name in texts:
            name = f"{len(texts) + 1}-{name}"
        texts[name] = text
    return tuple(texts.items())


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
