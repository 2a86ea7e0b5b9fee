"""What a deb, an rpm and a wheel have in common: one for each arch, and one that asks for them all."""

import re
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from kbake.formats.interface import Export, ExportOptions, Workspace
from kbake.model.errors import KbakeError, brief
from kbake.model.target import TargetId

_LAST_EPOCH = 2**32 - 1  # rpm's times have 32 bits


class PackageMetadata(NamedTuple):
    """What one deb, rpm or wheel says of itself."""

    name: str
    version: str
    summary: str
    description: str
    """Holds none of the project's free text."""
    license: str
    maintainer: str | None
    url: str | None
    license_texts: tuple[tuple[str, bytes], ...]
    library: str
    """The name that `kbake.open` takes."""
    members: tuple[str, ...]
    """The names of the packages that a metapackage stands for."""
    archs: tuple[TargetId, ...]
    epoch: int | None
    """SOURCE_DATE_EPOCH, where it is set."""
    held: tuple[tuple[str, str], ...] = ()
    """Each other export that it holds, relative to the dist folder, with the folder that it installs it in."""
    requires: tuple[tuple[str, str], ...] = ()
    """The name and the exact version of each other package that it needs."""

    @property
    def dependencies(self) -> tuple[tuple[str, str], ...]:
        return (*((member, self.version) for member in self.members), *self.requires)

    def timestamp(self) -> int:
        return int(time.time()) if self.epoch is None else self.epoch

    def export(
        self, path: str, write: Callable[["PackageMetadata", Sequence[str], str, Workspace], None], tool: object
    ) -> Export:
        """`write` is given the archive and the `held` files. A metapackage holds none, but waits for them all."""
        facts = (self, tool)

        def write_package(files: Sequence[str], output: str, workspace: Workspace) -> None:
            write(self, () if self.members else files, output, workspace)

        return Export(path, self.archs, facts, write_package, tuple(path for path, _ in self.held))


def describe_packages(options: ExportOptions, name: str, version: str) -> list[PackageMetadata]:
    """`name` and `version` are the package's, in the format's spelling."""
    package = options.package
    targets = sorted(arch.target for arch in options.archs)
    names = [f"{name}-{target.slug.replace('_', '-')}" for target in targets]
    summary = (package.summary or "").strip()
    metapackage = PackageMetadata(
        name=name,
        version=version,
        summary=summary or "Precompiled GPU kernels",
        description=f"This metapackage stands for the GPU kernels of {package.name} for "
        f"{', '.join(map(str, targets))}. Install the package of one GPU instead to save space.",
        license=(package.license or "LicenseRef-not-stated").strip(),
        maintainer=package.maintainer and package.maintainer.strip(),
        url=package.url,
        license_texts=options.license_texts,
        library=package.name,
        members=tuple(names),
        archs=tuple(targets),
        epoch=_epoch(options.host.get("SOURCE_DATE_EPOCH", "")),
    )
    per_arch = [
        metapackage._replace(
            name=member,
            summary=f"{metapackage.summary} ({target})",
            description=f"The GPU kernels of {package.name}, compiled ahead of time for {target}, "
            "so that no compiler is needed when they are used.",
            members=(),
            archs=(target,),
        )
        for member, target in zip(names, targets, strict=True)
    ]
    return [*per_arch, metapackage]


def spelled(format: str, label: str, given: str, spelling: str, pattern: str, remedy: str) -> str:
    """A name or version in a format's spelling, if the format allows it."""
    if not re.fullmatch(pattern, spelling):
        raise KbakeError(f"format={format} cannot have the {label} {brief(given)}; {remedy}")
    return spelling


def _epoch(text: str) -> int | None:
    if text and not (re.fullmatch("[0-9]{1,10}", text) and int(text) <= _LAST_EPOCH):
        raise KbakeError(f"SOURCE_DATE_EPOCH={brief(text)}: give whole seconds since 1970, up to {_LAST_EPOCH}")
    return int(text) if text else None
