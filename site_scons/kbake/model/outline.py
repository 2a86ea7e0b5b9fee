"""A first declaration of a kernel, which `kbake init` writes."""

import keyword
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from kbake.model.job import Gpu
from kbake.model.object_info import EntryInfo

PROJECT_FROM_SOLVER = "../.."
_TAKEN = ("arch", "num_cu", "time_ms", "true", "false", "stream", "workspace", *keyword.kwlist)


class Source(NamedTuple):
    """What a language's `outline` function is given."""

    path: str
    text: str
    processor: str
    gpu: Gpu
    compile: Callable[[str], Mapping[str, EntryInfo] | None]
    """Compiles the source with some code after it, and gives its entry points; None if that fails."""


class Outline(NamedTuple):
    name: str
    solver: Mapping[str, object]
    """The keys of solver.yaml but `kernels`."""
    kernel: Mapping[str, object]
    """The kernel's keys but `source`."""
    comments: tuple[str, ...]
    """What only the author can know."""


def free_name(name: str, used: Collection[str] = ()) -> str:
    """A name for a parameter that expressions and `launch` can take."""
    return free_name(f"{name}_", used) if name in _TAKEN or name in used else name


def is_size(name: str) -> bool:
    """Whether an integer parameter is likely to describe the problem. The caller passes the others."""
    return not any(word in name.lower() for word in ("stride", "seed", "offset"))


def grid_comments(sizes: Sequence[str], per_block: object) -> tuple[str, ...]:
    grid = f'"ceil_div({sizes[0]}, {per_block})"' if sizes else "1"
    return ("To do: say how many blocks a problem needs. Until then, `launch` refuses this kernel.", f"grid: [{grid}]")
