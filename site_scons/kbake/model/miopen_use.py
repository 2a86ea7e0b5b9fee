"""What a solver whose kernels were asked of MIOpen adds to its targets and its package."""

from collections.abc import Mapping
from typing import NamedTuple

from kbake.model.tool_version import ToolVersion

SOLVER, ORIGIN, CONFIG = PARAMETERS = ("miopen_solver", "miopen_origin", "miopen_config")
"""The parameters of such a solver. The origin is `tuned` or `default`."""
TOOL = "miopen"
"""The library's name among a manifest's tools."""


class DbFile(NamedTuple):
    """A file for MIOpen's system folder."""

    name: str
    source: str
    """The path of the file that it is made from."""
    sha256: str
    """Of that file."""


class MiopenUse(NamedTuple):
    library: ToolVersion
    search: tuple[str, ...]
    """The variables by which the library was found."""
    questions: str
    """A hash of all that it was asked."""
    packaged_dbs: tuple[DbFile, ...]
    configs: Mapping[str, Mapping[str, tuple[str, ...]]]
    """By MIOpen's solver and by origin."""
    num_cu: tuple[int, ...]
    """The counts that it was asked for."""
    own_folder: str
    """Where the library looks for kernel DBs."""
    path: str
    """The library's file."""
