"""What `format=` can ask for besides archives."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kbake.model.arch import Arch
from kbake.model.package import Package
from kbake.model.target import TargetId


class ExportOptions(NamedTuple):
    """What a format's module is given. Its `exports(options)` raises if a tool is missing or the archs clash."""

    package: Package
    archs: Sequence[Arch]
    kdb_names: str
    host: Mapping[str, str]
    """The environment."""
    license_texts: tuple[tuple[str, bytes], ...] = ()
    """Each with a plain file name of its own. Only deb, rpm and wheel are given them."""
    kdb_dir: str = ""
    dbs: Mapping[TargetId, Sequence[str]] = {}
    """The names of the perf DBs and find DBs that go with each arch's kernel DB."""
    kdb_files: Mapping[TargetId, tuple[str, ...]] = {}
    """Each arch's kernel DBs and those DBs, relative to the dist folder."""
    miopen: str = ""
    """The library that was asked for the kernels, if one was."""
    miopen_package: str = ""


class Export(NamedTuple):
    """A file that is made from finished archives."""

    path: str
    """Relative to the dist folder."""
    archs: tuple[TargetId, ...]
    facts: object
    """Plain data: all that decides the file's bytes besides those archives and kbake itself."""
    write: Callable[[Sequence[str], str, str], None]
    """Takes the paths of the archives and then of the `inputs`, the path to write, and an empty scratch folder."""
    inputs: tuple[str, ...] = ()
    """The other exports that it holds."""
    companions: tuple[str, ...] = ()
    """The files that the build puts beside it, and that are installed with it."""
    num_cu: int | None = None
    """The one CU count that it is for, if it is not for all."""
