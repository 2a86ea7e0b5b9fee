"""What is known of a job that has run."""

from typing import NamedTuple

from kbake.model.object_info import ObjectInfo
from kbake.store.snapshot import Inputs


class JobInputs(NamedTuple):
    """The files behind a result. Jobs with the same files share one of these."""

    files: Inputs
    """Every file read or looked for, by its path in the project."""
    sources: tuple[tuple[str, str], ...]
    """The files read, each with a name that is the same on every machine, and its hash."""
    volatile: bool
    """There may be more, so the result is never taken on trust."""


class JobResult(NamedTuple):
    key: str
    """Where the store keeps the object."""
    sha256: str
    size: int
    info: ObjectInfo
    inputs: JobInputs
    has_side_files: bool = False
    symbols: tuple[tuple[str, str], ...] = ()
    """Each declared entry that is not a symbol itself, with the symbol that it stands for."""

    def symbol(self, entry: str) -> str:
        return dict(self.symbols).get(entry, entry) if self.symbols else entry
