"""What a library's provider adds to a solver, beyond its jobs."""

from collections.abc import Mapping
from typing import NamedTuple

from kbake.model.tool_version import ToolVersion

# The archive format fixes these names. In a solver with such parameters, the second is each target's origin.
STATED_PARAMETERS = (
    ("miopen_solver", "miopen_origin", "miopen_config"),
    ("triton_function", "triton_origin", "triton_config"),
)


class Provided(NamedTuple):
    section: str
    """The key of solver.yaml that the provider owns."""
    tools: Mapping[str, ToolVersion]
    """The library that the kernels are for, as the manifest lists it."""
    record: str = ""
    """What the provider has to tell its library's own formats, as JSON."""
    configs: Mapping[str, Mapping[str, tuple[str, ...]]] | None = None
    """The configs that have kernels, by the library's own solver and by origin."""
    requirements: tuple[str, ...] = ()
    """What a wheel with these kernels requires, such as `triton==3.6.0`."""
    advice: str = ""
    """What the description of a deb or an rpm must tell its users, as a clause in kbake's own words."""
