"""What selection returns."""

from dataclasses import dataclass, field
from typing import NamedTuple


class KernelArgument(NamedTuple):
    """One argument of a kernel: where its value comes from, and where it lies in the argument buffer."""

    name: str
    """The caller's name for it, "workspace", or the text of its expression."""
    source: str
    """Who gives the value: the "caller", the solution's "workspace", or an "expression"."""
    type: str
    """One of "pointer", "int", "signed", "unsigned", "float", "bfloat" and "bytes"."""
    offset: int
    size: int
    divisor: int
    """What the value must divide by; 1 if any will do."""
    value: int | None
    """An expression's value."""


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
    args: tuple[KernelArgument, ...] | None = None
    """In the kernel's order. None where the declaration does not say what the kernel takes."""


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
    arguments: tuple[str, ...] = ()
    """The names of the solver's `arguments`."""
