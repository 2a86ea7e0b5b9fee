"""One arch's archive: whether it is up to date, and the writing of it."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from kbake.build.output import Output
from kbake.build.project import Project
from kbake.build.unit import Unit
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.quantity import show_bytes

if TYPE_CHECKING:
    from kbake.build.segment import Sharing


class Pack:
    def __init__(self, project: Project, arch: Arch, units: Sequence[Unit]) -> None:
        self.arch = arch
        self.units = units
        self._package = project.package
        self._workspace = workspace = project.workspace
        folder = workspace.dist_dir if "kbake" in workspace.settings.format else f"{workspace.build_dir}/archives"
        self.output = Output(workspace, f"{folder}/{project.package.archive_name(arch.target)}")

    def is_fresh(self) -> bool:
        """An archive that is over its budget is never fresh, so that `write` is called and fails."""
        stale = any(unit.stale for unit in self.units)
        return not stale and self.output.is_fresh(self._context()) and self._fits(self.output.path)

    def expand_lost_units(self) -> None:
        """Plans the units whose blocks have left the store, so that what they lack is scheduled as usual."""
        store = self._workspace.store
        for unit in self.units:
            if unit.stamp and not unit.expansion:
                record = self._workspace.memo.load(f"{unit.name}.segment")
                if not record or not all(map(store.has, record)):
                    unit.expand()

    def write(self) -> None:
        self.output.write(self._context(), self._write)
        self._check_budget(self.output.path)

    def _fits(self, path: str) -> bool:
        budget = self._workspace.settings.size_budget
        return not budget or os.path.getsize(path) <= budget

    def _check_budget(self, path: str) -> None:
        if self._fits(path):
            return
        from kbake.archive.reader import Archive

        with closing(Archive(path)) as archive:
            sizes = sorted(((each.packed_bytes, name) for name, each in archive.solvers.items()), reverse=True)
        largest = ", ".join(f"{name} {show_bytes(size)}" for size, name in sizes[:5])
        raise KbakeError(
            f"the archive for {self.arch.target} takes {os.path.getsize(path):,} bytes, over the size budget of "
            f"{self._workspace.settings.size_budget:,} (largest solvers: {largest}); "
            "raise size_budget=, or build less with exclude= or configs=defaults"
        )

    def _context(self) -> object:
        import zstandard

        return (self._manifest(), [unit.finish().digest for unit in self.units], zstandard.ZSTD_VERSION)

    def _manifest(self) -> dict[str, Any]:
        workspace, package = self._workspace, self._package
        languages = sorted({language for unit in self.units for language in unit.finish().facts})
        compilers = [workspace.toolbox.compiler(language, self.arch.target) for language in languages]
        tools = {name: tool for compiler in compilers for name, tool in compiler.tools.items()}
        return {
            "package": {"name": package.name, "version": package.version},
            "license": package.license,
            **self.arch.to_manifest(),
            "toolchain": {name: tools[name] for name in sorted(tools)},
            "narrowed": workspace.settings.narrowed,
            "solvers": {unit.solver: dict(unit.finish().summary) for unit in self.units},
        }

    def _write(self, path: str) -> None:
        from kbake.archive.writer import ArchiveWriter
        from kbake.build.segment import segment_key, write_segment

        manifest = self._manifest()
        shared: dict[str, tuple[str, int]] = {}
        with open(path, "wb") as file, closing(ArchiveWriter(file)) as writer:
            for unit, sharing in zip(self.units, self._sharing(), strict=True):
                segment = write_segment(unit, sharing, writer)
                manifest["solvers"][unit.solver]["packed_bytes"] = segment.packed_bytes
                shared |= segment.lent
                keys = (segment_key(unit, sharing), *segment.members)
                if self._workspace.memo.load(f"{unit.name}.segment") != keys:
                    self._workspace.memo.save(f"{unit.name}.segment", keys)
            writer.finish({**manifest, "shared_objects": shared})
        self._check_budget(path)

    def _sharing(self) -> list[Sharing]:
        """An object is stored once, with the first solver that uses it."""
        from kbake.build.segment import Sharing

        used = [re.findall(rb"(?s).{32}", unit.finish().objects) for unit in self.units]
        seen: set[bytes] = set()
        borrowed = []
        for hashes in used:
            borrowed.append(seen.intersection(hashes))
            seen.update(hashes)
        shared = set[bytes]().union(*borrowed)
        return [
            Sharing({each.hex() for each in taken}, {each.hex() for each in shared.intersection(hashes) - taken})
            for hashes, taken in zip(used, borrowed, strict=True)
        ]
