"""What ROCm's own formats, the kernel DB and the kpack, have in common: objects under names, and no selection."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol


class RocmEntry(NamedTuple):
    name: str
    args: str | None
    """The second half of a kernel DB's key."""
    arch: str
    group: str
    """The nearest thing to a solver: a source, a host binary, or the solver in a name that kbake made."""

    def __str__(self) -> str:
        return self.name if self.args is None else f"{self.name} {self.args!r}"


class RocmObject(NamedTuple):
    entries: list[RocmEntry]
    code: bytes
    packed_size: int


class RocmFile(Protocol):
    path: str
    format: str
    name: str | None
    version: str | None
    archs: list[str]
    num_cu: int | None

    def objects(self) -> Iterator[RocmObject]:
        """Each stored object, one in memory at a time, checked against the hashes that the file has."""

    def check(self) -> None:
        """Raises at a fault that `objects` would not meet."""

    def serves(self, arch: str) -> bool:
        """Whether this is the file that a build for the target ID writes."""
