"""What the build and a worker tell each other, as JSON."""

from typing import NamedTuple

from kbake.libraries.miopen.problem import KernelKey

FIND = "Find"
"""Stands for the solver of a kernel that only Find has asked for."""
BIAS = "Bias"
"""Stands for the solver of the kernels that add a bias, and sum its gradient."""
BATCH_NORM = "BatchNorm"
LISTED = "Listed"
"""Stands for the solver of a kernel that is known only by its key."""
SEARCHED = "packaged"
NO_ASSEMBLY = "MIOPEN_DEBUG_GCN_ASM_KERNELS"
"""The variable whose value 0 keeps MIOpen from its solvers in assembly."""
LIBRARY_NOTE, UNCOVERED_NOTE, WHOLE_BATCHES_NOTE = "library", "uncovered", "whole batches"
"""A program's notes besides its problems: the MIOpen that it has, a call that is left out, and `drop_last`."""
STEP = "while it ran "
"""Starts a line of a worker's standard error that says what MIOpen is doing."""


class Device(NamedTuple):
    """What MIOpen is told that it runs on."""

    target_id: str
    num_cu: int
    wave_size: int
    lds_bytes: int
    uses_assembly: bool = True


class Setup(NamedTuple):
    """A worker's one argument."""

    library: str
    stand_in: str
    scratch: str
    device: Device
    db_folder: str
    """MIOpen's system folder, with the perf DBs and find DBs. If it is empty, MIOpen takes its own."""
    kdb: str = ""
    """The kernel DB in that folder which MIOpen will open, if there is one."""
    attempt: int = 0
    """Workers that differ in this are separate processes, whose unused memory holds different bytes."""


class Request(NamedTuple):
    """A request to a worker. With neither a problem nor a source, it asks for a `Description`."""

    reply_path: str
    kind: str = ""
    problem: object = None
    source: str = ""
    """The name of a kernel's source file, whose bytes are the reply."""


class Description(NamedTuple):
    version: str
    hip_version: str
    solvers: tuple[str, ...]
    has_sources: bool
    headers: dict[str, str]
    """The headers that the library holds. Each character is one byte."""
    db_folder: str
    """Where it looks for the system's DBs. A relative path starts in the library's real folder."""
    assembly_source: str
    """The source of a kernel in assembly that it asks for, if it has such solvers."""


class SolverRun(NamedTuple):
    """What one solver did for one problem."""

    solver: str
    config: str
    """The solver's config. It is empty if the solver has none, or does not log its default."""
    origin: str
    """One of "default", "tuned" and, for the configs that only a search tries, `SEARCHED`."""
    uses_blas: bool
    keys: tuple[KernelKey, ...]
    missing: tuple[int, ...]
    """The positions in `keys` of the kernels that MIOpen did not get from the kernel DB."""
    varying: tuple[str, ...] = ()
    """The defines whose values differ from run to run. The keys that hold them have been left out."""


Answer = tuple[SolverRun, ...]


def miopen_variables(setup: Setup, cache: str, user_dbs: str) -> dict[str, str]:
    """With these, MIOpen logs its keys, and uses none of the user's files."""
    variables = {"MIOPEN_CUSTOM_CACHE_DIR": cache, "MIOPEN_USER_DB_PATH": user_dbs, "MIOPEN_LOG_LEVEL": "6"}
    variables |= {"MIOPEN_SYSTEM_DB_PATH": setup.db_folder, "MIOPEN_DEBUG_DISABLE_SQL_WAL": "1"}
    variables |= {"MIOPEN_COMPILE_PARALLEL_LEVEL": "1"}
    return variables if setup.device.uses_assembly else variables | {NO_ASSEMBLY: "0"}
