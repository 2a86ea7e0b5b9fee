"""What an SConstruct says about one package's kernels."""

from typing import NamedTuple

from kbake.model.job import CommonFlags
from kbake.model.package import Package


class PackageSpec(NamedTuple):
    """Paths are relative to the project, or absolute if they lie outside it."""

    package: Package
    kernels: str
    arch_profiles: str
    source_dirs: tuple[str, ...]
    common: CommonFlags
    standalone: bool
    """Whether its aliases and target names are the plain ones, which it then shares with other such packages."""
