"""Finds out which processors this Triton compiles for. It keeps no list of them, so a small kernel is tried on each."""

import os
import sys
from collections.abc import Iterable

import triton
import triton.language as tl

from kbake.backends.triton.messages import Kernel
from kbake.backends.triton.worker.kernel import compile_kernel
from kbake.backends.triton.worker.stand_in import StandIn
from kbake.backends.triton.worker.target import import_code_generator, prepare
from kbake.model.job import Gpu


@triton.jit
def trial(out):  # type: ignore[no-untyped-def]
    tl.store(out, 1)


def served(processors: Iterable[str]) -> list[str]:
    import_code_generator()
    return list(filter(_compiles, processors))


def _compiles(processor: str) -> bool:
    """It is tried in a fork, because LLVM may end the process over a processor that it does not know."""
    if child := os.fork():
        return not os.waitpid(child, 0)[1]
    try:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        prepare(StandIn(processor, Gpu(0, 0, "")))
        compile_kernel(sys.modules[__name__], Kernel("trial", {"out": "*i32"}, {}, {}, ()))
        os._exit(0)
    finally:
        os._exit(1)
