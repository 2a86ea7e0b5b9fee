"""A kernel as selection gives it, and what launching needs of a solution."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol


class KernelArgument(NamedTuple):
    """One argument of a kernel: where its value comes from, and where it lies in the argument buffer."""

    name: str
    """The caller's name for it, "workspace", or the text of its expression."""
    source: str
    """Who gives the value: the "caller", the solution's "workspace" or its "scratch" part, or an "expression"."""
    type: str
    """One of "pointer", "int", "signed", "unsigned", "float", "bfloat" and "bytes"."""
    offset: int
    size: int
    divisor: int
    """What the value must divide by; 1 if any will do."""
    value: int | None
    """An expression's value, or where the scratch memory starts in the workspace."""
    element: str = ""
    """The type of a pointer's elements, such as "f16"; empty if neither the object nor the declaration tells it."""
    parameter: int = 0
    """The number of the kernel's parameter, from 0. The members of a structure share one."""
    strided: bool = False
    """Whether its array need not be contiguous."""
    max_bytes: int = 0
    """The largest array that the kernel can address; 0 for any."""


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
    """The arguments, in the kernel's order. None where the declaration does not say what the kernel takes."""
    cluster: tuple[int, ...] = ()
    """The workgroups of one cluster, if it has clusters."""
    sets_cluster: bool = False
    """Whether the launch must state the cluster, because the object does not."""
    cooperative: bool = False
    """Whether it needs a cooperative launch, in which all workgroups are resident at once."""


class Launchable(Protocol):
    """The fields of a `Solution` that its launcher reads."""

    @property
    def solver(self) -> str: ...
    @property
    def arch(self) -> str: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def kernels(self) -> tuple[Kernel, ...]: ...
    @property
    def arguments(self) -> tuple[str, ...]: ...
    @property
    def constants(self) -> Mapping[str, int]: ...
    @property
    def device(self) -> int | None: ...
