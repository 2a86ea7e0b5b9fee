"""Makes Triton compile for a named GPU, whichever the machine has."""

import importlib
import os
import sys
import warnings
from typing import Any, NoReturn

import triton
from triton.backends.compiler import GPUTarget

from kbake.backends.triton.messages import Installation
from kbake.model.errors import KbakeError
from kbake.model.target import TargetId


def installation() -> Installation:
    return Installation(triton.__version__, os.path.dirname(triton.__file__), "{}.{}".format(*sys.version_info))


class _Driver:
    """Stands in for the GPU's driver, so that code which asks for the current target is told the job's."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def get_current_target(self) -> Any:
        return self._target

    def get_benchmarker(self) -> None:
        """An autotuner asks for one when it is declared."""

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a build has no GPU, and its driver knows only get_current_target(), not {name}")


def import_code_generator() -> None:
    """Triton imports it when it first compiles, which would cost each fork a tenth of a second."""
    importlib.import_module("triton.compiler.code_generator")


def prepare(processor: str) -> None:
    """Also does what Triton would do once in each process, so that no fork has to."""
    if capability := TargetId(processor).capability:
        target = GPUTarget("cuda", 10 * capability.major + capability.minor, 32)
    elif processor.startswith("gfx"):
        target = GPUTarget("hip", processor, 32 if processor.startswith("gfx1") else 64)
    else:
        raise KbakeError(f"Triton does not know the processor {processor}")
    triton.runtime.driver.set_active(_Driver(target))
    # Triton would hash hundreds of megabytes of its own files, to name an entry in a cache that is thrown away.
    triton.runtime.cache.triton_key = lambda: ""
    backend = triton.compiler.make_backend(target)
    with warnings.catch_warnings(action="ignore"):  # notices of future defaults, which each worker would repeat
        backend.parse_options({}).hash()
    backend.hash()
