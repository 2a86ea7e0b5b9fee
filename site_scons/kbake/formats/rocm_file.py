"""What ROCm's own formats, the kernel DB and the kpack, have in common: objects under names, and no selection."""

import os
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


def entries(folder: str, folder_suffixes: tuple[str, ...]) -> list[str]:
    """The paths in a folder that are not hidden, and then those in its subfolders whose names end so."""
    paths = [os.path.join(folder, name) for name in sorted(os.listdir(folder)) if name[0] != "."]
    inner = [each for each in paths if each.endswith(folder_suffixes) and os.path.isdir(each)]
    return paths + [path for each in inner for path in entries(each, ())]
