"""What selection returns."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A code object and how to launch it."""

    code: bytes = field(repr=False)
    sha256: str
    entry: str | None
    """The declared entry point, else the object's only one, else None."""
    entries: tuple[str, ...]
    grid: tuple[int, ...] | None
    """Workgroups, in as many dimensions as were declared."""
    block: tuple[int, ...] | None
    """Work-items of one workgroup."""
    shared_bytes: int
    """Dynamic LDS."""


@dataclass(frozen=True, kw_only=True)
class Solution:
    """A config and its kernels, in launch order."""

    solver: str
    origin: str
    """Why this config: "tuned", "borrowed", "nearest", "default", or "packaged" for one that nothing prefers."""
    config: dict[str, int | str | bool]
    workspace_bytes: int
    arch: str
    """The target ID of the archive that served the request."""
    num_cu: int
    """The CU count that the expressions saw."""
    kernels: tuple[Kernel, ...]
