"""What the build and a worker tell each other, as JSON."""

from typing import NamedTuple

from kbake.libraries.miopen.problem import Problem

FIND = "Find"
"""Stands for the solver of a kernel that only Find has asked for."""
BIAS = "Bias"
"""Stands for the solver of the kernels that add a bias, and sum its gradient."""
STEP = "while it ran "
"""Starts a line of a worker's standard error that says what MIOpen is doing."""


class Device(NamedTuple):
    """What MIOpen is told that it runs on."""

    target_id: str
    num_cu: int
    wave_size: int
    lds_bytes: int


class Setup(NamedTuple):
    """A worker's one argument."""

    library: str
    stand_in: str
    scratch: str
    device: Device
    db_folder: str
    """MIOpen's system folder, with the perf DBs and find DBs."""
    kdb: str = ""
    """The kernel DB in that folder which MIOpen will open, if there is one."""


class Request(NamedTuple):
    """A request to a worker. With neither a problem nor a source, it asks for a `Description`."""

    reply_path: str
    problem: Problem | None = None
    source: str = ""
    """The name of a kernel's source file, whose bytes are the reply."""


class Description(NamedTuple):
    version: str
    hip_version: str
    solvers: tuple[str, ...]
    has_sources: bool
    headers: dict[str, str]
    """The headers that the library holds. Each character is one byte."""


class KernelKey(NamedTuple):
    """What MIOpen looks a kernel up by."""

    name: str
    args: str


class SolverRun(NamedTuple):
    """What one solver did for one problem."""

    solver: str
    config: str
    """The solver's config. It is empty if the solver has none, or does not log its default."""
    is_tuned: bool
    uses_blas: bool
    keys: tuple[KernelKey, ...]
    missing: tuple[int, ...]
    """The positions in `keys` of the kernels that MIOpen did not get from the kernel DB."""


Answer = tuple[SolverRun, ...]
