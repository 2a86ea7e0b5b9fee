"""One distinct compile."""

import os
from typing import NamedTuple

from kbake.model.target import TargetId

LANGUAGES = {".hip": "hip", ".cpp": "hip", ".cl": "opencl", ".s": "assembly", ".mlir": "mlir", ".cu": "cuda"}


class Job(NamedTuple):
    arch: TargetId
    folder: str
    """Where the compiler runs, relative to the project. The other paths start there, or are absolute."""
    language: str
    sources: tuple[str, ...]
    includes: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    values: tuple[tuple[str, str], ...] = ()
    """For MLIR: each `${...}` of the source, with its value."""
    pipeline: str = ""
    """For MLIR: the passes, where they are not the default."""
    key: tuple[str, str] | None = None
    """For a job from a key list: its name and arguments in MIOpen's kernel DB."""

    def path(self, name: str) -> str:
        """A path that the compiler sees, as the project sees it. `..` stays, because of symbolic links."""
        return os.path.join(self.folder, name)
