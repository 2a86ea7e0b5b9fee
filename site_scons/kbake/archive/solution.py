"""What selection returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from kbake.model.kernel import Kernel

if TYPE_CHECKING:
    from kbake.launch.launcher import Launcher


@dataclass(frozen=True, kw_only=True)
class Solution:
    """A config and its kernels, in launch order."""

    # The launcher is no field, so it stays out of comparisons, `replace` and pickles. It is in a list of at most one
    # item, which all answers to one question share.
    __slots__ = ("__dict__", "__weakref__", "_launcher")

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
    constants: Mapping[str, int] = field(default_factory=dict, repr=False)
    """The items of the caller's tuples that the kernels have compiled in."""
    device: int | None = field(default=None, compare=False)
    """The number of the GPU that it was selected for, if `device=` named one."""

    def launch(self, /, *, stream: object = None, workspace: object = None, **arguments: object) -> None:
        """Puts every kernel on a stream, in order, and returns without waiting. docs/launching.md has the rules.

        `arguments` are the solver's: arrays on the GPU, addresses or numbers. The stream is by default the current one
        of the arrays' framework, and the workspace is provided unless it is given.
        """
        if not (holder := self._launcher_holder()):
            from kbake.launch.launcher import Launcher  # a program that only reads archives needs no ctypes

            holder[:] = [Launcher(replace(self))]  # with `self` it would be a cycle
        holder[0].launch(arguments, stream, workspace)

    def __copy__(self) -> Solution:
        """The copy has its own config. `__init__` would take as long as all the rest of a repeated `select`."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, config=self.config.copy())
        object.__setattr__(copy, "_launcher", self._launcher_holder())
        return copy

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__

    def _launcher_holder(self) -> list[Launcher]:
        holder: list[Launcher] | None = getattr(self, "_launcher", None)
        if holder is None:
            object.__setattr__(self, "_launcher", holder := [])
        return holder
