"""One distinct compile."""

import os
from typing import NamedTuple

from kbake.model.target import TargetId

SIDE_FILE_FOLDER = "files"
"""A folder below the build folder: where each job's side files are delivered."""


class CommonFlags(NamedTuple):
    """What a package gives to every kernel, before the kernel's own."""

    includes: tuple[str, ...] = ()
    """The include folders, relative to the project, or absolute."""
    defines: tuple[tuple[str, str | bool], ...] = ()
    options: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """The options, by language."""


class Generator(NamedTuple):
    """A command that prints a source. It runs in the job's folder."""

    command: tuple[str, ...]
    inputs: tuple[str, ...]
    """The files that it reads, as paths or as patterns with `*`, `?`, `[...]` and `**`."""


class Gpu(NamedTuple):
    """What Python code is told when it asks about the GPU. Zero and empty text stand for no answer."""

    lds_bytes: int
    num_cu: int
    name: str


class Job(NamedTuple):
    arch: TargetId
    folder: str
    """Where the compiler runs, relative to the project. The other paths start there, or are absolute."""
    language: str
    sources: tuple[str, ...]
    includes: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    details: tuple[tuple[str, str], ...] = ()
    """Named values that only the language's back end understands."""
    key: tuple[str, str] | None = None
    """The job's name and arguments in a kernel DB, where they are given and not derived."""
    generator: Generator | None = None
    """What prints the last source, which is then only a name."""
    gpu: Gpu | None = None
    """The GPU to describe. It is given where the source is Python."""

    def path(self, name: str) -> str:
        """A path that the compiler sees, as the project sees it. `..` stays, because of symbolic links."""
        return os.path.join(self.folder, name)
