"""Builds a shared library for the build machine's own processor, with whichever C compiler it has."""

import importlib.util
import os
import shutil
from collections.abc import Callable, Iterator, Sequence

from kbake.backends.compiler import Step, StepFailed
from kbake.model.errors import KbakeError

_CLANG_VERSIONS = range(40, 14, -1)


def link_library(arguments: Sequence[str], search_path: str, run: Callable[[Step], object]) -> None:
    """It is not linked with the C library, so that it asks for no version of that."""
    failures = []
    for compiler in c_compilers(search_path):
        try:
            run(Step([*compiler, "-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", *arguments]))
            return
        except StepFailed as error:
            failures.append(str(error))
    raise KbakeError(
        f"that needs a C compiler for this machine, such as gcc or clang, and {[*failures, 'none was found'][0]}"
    )


def c_compilers(search_path: str) -> Iterator[list[str]]:
    for name in ("cc", "gcc", "clang", *(f"clang-{major}" for major in _CLANG_VERSIONS), "/opt/rocm/llvm/bin/clang"):
        if path := shutil.which(name, path=search_path):
            yield [path]
    if (ziglang := importlib.util.find_spec("ziglang")) and ziglang.origin:
        yield [os.path.join(os.path.dirname(ziglang.origin), "zig"), "cc", "-fno-sanitize=undefined"]
