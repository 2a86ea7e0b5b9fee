"""Compiles GPU kernel libraries ahead of time, and reads the archives that result.

The names in `__all__` are the whole public interface; the subpackages are private. Each is
imported on first use, because neither an idle build nor a reader can afford the other's imports.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from kbake.archive.solution import Solution
from kbake.model.errors import ArchiveError, KbakeError, NoKernel, NotApplicable
from kbake.model.kernel import Kernel

if TYPE_CHECKING:
    from kbake.archive.library import Library

__all__ = [
    "ArchiveError",
    "KbakeError",
    "Kernel",
    "NoKernel",
    "NotApplicable",
    "Solution",
    "exists",
    "generate",
    "open",
    "serve",
]
__version__ = "0.2.0"


def generate(env: Any) -> None:
    """The SCons tool: adds `env.KernelPackage`."""
    from kbake.tool.package import KernelPackage

    env.AddMethod(KernelPackage)


def exists(env: Any) -> bool:
    """The tool always loads; compilers are looked for when a build needs them."""
    return True


def open(path: str | os.PathLike[str] | None = None, *, name: str | None = None, version: str | None = None) -> Library:
    """Opens an archive, a folder of them, or the installed package of that name.

    `name` and `version` choose among several packages. With `name` alone, only installed packages are looked at.
    """
    from kbake.archive.library import Library

    return Library(path, name=name, version=version)


def serve(path: str | os.PathLike[str], *, strict: bool = False) -> None:
    """Makes this process and its children find their kernels in a package, as under `kbake run`.

    `path` is an archive, a folder of them, or an installed package's name. Call it before the first kernel runs. With
    `strict`, a kernel that is not in the package is an error.
    """
    from kbake.libraries.serving import serve_here

    serve_here(os.fspath(path), strict=strict)
