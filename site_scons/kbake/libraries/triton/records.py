"""What is known of a program's kernels and winners, as the build, the program and the files pass it on.

A function is named `module:qualified.name`. A config is its keywords in sorted order, as in `BK=64, num_warps=4`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kbake.model.front_end import FrontEnd

OLDEST, NEWEST = (3, 6), (3, 9)
TABLE = "triton.json"
"""The name of the attachment that holds the `Table`."""


def unsupported(version: str) -> str:
    """Why kbake cannot work with that release of Triton; empty if it can."""
    if OLDEST <= tuple(int(part) for part in version.split(".")[:2]) <= NEWEST:
        return ""
    return f"kbake records and serves Triton 3.6 to 3.9, and not {version}"


class Specialisation(NamedTuple):
    """One line of a recording. Its values are spelt as `inside/values.py` has it."""

    kernel: str
    arch: str
    signature: Mapping[str, Any]
    constants: Mapping[str, Any]
    attributes: Mapping[str, Any]
    """These three go by a parameter's name. An item of a tuple is `name.0`."""
    options: Mapping[str, Any]
    """The options that differ from Triton's defaults."""
    config: str = ""
    tuning_key: str = ""
    """These two say what the autotuner was trying, if it was."""

    @property
    def identity(self) -> object:
        return self[:6]


class Winner(NamedTuple):
    """One line of a recording: the config that the autotuner found fastest on a GPU."""

    winner: str
    """The function."""
    arch: str
    gpu: str
    num_cu: int
    tuning_key: str
    config: str


class Request(NamedTuple):
    """What the build tells the recorder."""

    winners: Sequence[Winner]
    """Where a function and a tuning key have any, the other candidates are not recorded."""
    recorded: Sequence[Specialisation]
    """What real GPUs have used."""
    import_from: Sequence[str] | None = None
    """If it is given, no program is running, and the modules of `recorded` are imported from these folders too."""


class Kernel(NamedTuple):
    """A note of the recorder's."""

    specialisation: Specialisation
    key: str
    """Triton's own key."""
    front_end: FrontEnd | None
    fault: str = ""
    """Why it has no front end."""


class Served(NamedTuple):
    specialisation: Specialisation
    sha256: str
    metadata: str
    """Triton's own, as JSON."""


class Table(NamedTuple):
    """What an archive knows of one solver's kernels, beyond their objects."""

    triton: str
    python: str
    build: str
    """A hash of the files of Triton's that its keys depend on."""
    libraries: Mapping[str, str]
    """The version of each distribution that a kernel comes from."""
    kernels: Mapping[str, Served]
    unusable: Mapping[str, str]
    """These two go by Triton's keys. The second says why the autotuner would pass over a candidate."""
    winners: Sequence[Winner]
