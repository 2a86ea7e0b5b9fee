"""One arch's archive: its manifest, and whether the file is up to date."""

import os
from collections.abc import Mapping

import zstandard

from kbake.archive import layout
from kbake.archive.manifest import Manifest, Narrowed, PackageId, ProfileFacts
from kbake.backends.toolbox import Toolbox
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.package import Package
from kbake.model.quantity import show_bytes
from kbake.pipeline.output import Output
from kbake.pipeline.settings import Settings
from kbake.pipeline.stamps import Stamp


class ArchiveFile:
    def __init__(self, package: Package, arch: Arch, output: Output, settings: Settings, toolbox: Toolbox) -> None:
        self.arch = arch
        self.output = output
        self._package = package
        self._settings = settings
        self._toolbox = toolbox

    def is_fresh(self, stamps: Mapping[str, Stamp]) -> bool:
        """An archive that is over its budget is never fresh, so that it is packed again and refused."""
        return self.output.is_fresh(self.context(stamps)) and self._fits(self.output.path)

    def context(self, stamps: Mapping[str, Stamp]) -> object:
        """All that decides its bytes."""
        solvers = {solver: stamp.digest for solver, stamp in stamps.items()}
        return (self.manifest(stamps)._replace(solvers={}), solvers, zstandard.ZSTD_VERSION)

    def manifest(self, stamps: Mapping[str, Stamp]) -> Manifest:
        """All of it but what packing decides."""
        arch, settings = self.arch, self._settings
        languages = sorted({language for stamp in stamps.values() for language in stamp.facts})
        identities = [self._toolbox.identity(language, arch.target) for language in languages]
        tools = {name: tool for each in identities for name, tool in each.tools.items()}
        tools |= {name: tool for each in stamps.values() if each.provided for name, tool in each.provided.tools.items()}
        return Manifest(
            format=layout.FORMAT,
            format_version=layout.FORMAT_VERSION,
            package=PackageId(self._package.name, self._package.version),
            license=self._package.license,
            arch=str(arch.target),
            num_cu=arch.num_cu,
            profile=ProfileFacts(arch.wave_size, arch.lds_bytes, arch.features, arch.tuning_from, arch.members),
            toolchain=dict(sorted(tools.items())),
            narrowed=Narrowed(
                tuple(sorted(settings.solver)),
                tuple(sorted(settings.exclude)),
                settings.configs,
                settings.num_cu,
            ),
            solvers={solver: stamp.summary for solver, stamp in stamps.items()},
            shared_objects={},
            members={},
        )

    def check_budget(self, path: str, packed_bytes: Mapping[str, int]) -> None:
        """`packed_bytes` has each solver's share of the archive at that path."""
        if not self._fits(path):
            sizes = sorted(((size, name) for name, size in packed_bytes.items()), reverse=True)
            largest = ", ".join(f"{name} {show_bytes(size)}" for size, name in sizes[:5])
            raise KbakeError(
                f"the archive for {self.arch.target} takes {os.path.getsize(path):,} bytes, over the size budget of "
                f"{self._settings.size_budget:,} (largest solvers: {largest}); "
                "raise size_budget=, or build less with exclude= or configs=defaults"
            )

    def _fits(self, path: str) -> bool:
        return not self._settings.size_budget or os.path.getsize(path) <= self._settings.size_budget
