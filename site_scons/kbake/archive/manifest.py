"""An archive's manifest.json, as typed records. docs/archive-format.md describes each key."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kbake.model.tool_version import ToolVersion


class PackageId(NamedTuple):
    name: str
    version: str


class ProfileFacts(NamedTuple):
    wave_size: int
    lds_bytes: int
    features: tuple[str, ...]
    tuning_from: str | None
    members: tuple[str, ...]


class Narrowed(NamedTuple):
    """The variables that made the build leave something out."""

    solver: tuple[str, ...]
    exclude: tuple[str, ...]
    configs: str
    num_cu: tuple[int, ...]


class SourceHash(NamedTuple):
    path: str
    sha256: str


class SolverSummary(NamedTuple):
    description: str
    coverage: str
    reason: str | None
    index: str  # type: ignore[assignment]  # the key's name hides tuple.index
    num_cu: tuple[int, ...]
    targets: int
    jobs: int
    objects: int
    object_bytes: int
    tuned_rows: int
    borrowed_rows: int
    sources: Sequence[SourceHash]
    """Checked as they are used, because they are most of a manifest and selection needs none."""
    packed_bytes: int = 0
    prebuilt_objects: int = 0
    """How many of its objects were given to the build, and not compiled by it."""
    miopen_configs: Mapping[str, Mapping[str, tuple[str, ...]]] | None = None
    """Where MIOpen was asked: the configs that have kernels, by its solver and by origin."""
    triton_configs: Mapping[str, Mapping[str, tuple[str, ...]]] | None = None
    """Where a Triton program was recorded: the configs that have kernels, by function and by origin."""
    tuned_models: tuple[str, ...] = ()
    """The GPU models that its rows name."""

    def with_configs(self, library: str, configs: Mapping[str, Mapping[str, tuple[str, ...]]]) -> "SolverSummary":
        """It is unchanged for a library that the format has no key for."""
        key: dict[str, Any] = {f"{library}_configs": configs}
        return self._replace(**key) if key.keys() <= set(self._fields) else self

    def config_origins(self) -> set[str]:
        """Where the configs of a library's kernels come from. It is empty for a declared solver."""
        by_owner = self.miopen_configs or self.triton_configs or {}
        return {origin for by_origin in by_owner.values() for origin in by_origin}

    def stated(self) -> dict[str, object]:
        """The keys that the manifest has for this solver."""
        return {
            name: value for name, value in self._asdict().items() if value or not name.endswith(("_configs", "_models"))
        }


class MemberHash(NamedTuple):
    sha256: str
    size: int
    unpacked_size: int


class Manifest(NamedTuple):
    format: str
    format_version: int
    package: PackageId
    license: str | None
    arch: str
    num_cu: tuple[int, ...]
    profile: ProfileFacts
    toolchain: Mapping[str, ToolVersion]
    narrowed: Narrowed
    solvers: Mapping[str, SolverSummary]
    shared_objects: Mapping[str, tuple[str, int]]
    """The block and offset of each object that a second solver uses."""
    members: Mapping[str, MemberHash]
