"""Finds out which processors this Triton compiles for. It keeps no list of them, so a small kernel is tried on each."""

import os
import sys
from collections.abc import Iterable
from functools import partial

import triton
import triton.language as tl

from kbake.backends.triton.messages import Kernel
from kbake.backends.triton.worker.kernel import compile_kernel
from kbake.backends.triton.worker.target import import_code_generator, prepare
from kbake.model.job import Gpu
from kbake.worker.child import try_in_fork
from kbake.worker.stand_in import StandIn


@triton.jit
def trial(out):  # type: ignore[no-untyped-def]
    tl.store(out, 1)


def served(processors: Iterable[str]) -> list[str]:
    import_code_generator()
    # Each is tried in a fork, because LLVM may end the process over a processor that it does not know.
    return [processor for processor in processors if not try_in_fork(partial(_compile_quietly, processor))[0]]


def _compile_quietly(processor: str) -> None:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    prepare(StandIn(processor, Gpu(0, 0, "")))
    compile_kernel(sys.modules[__name__], Kernel("trial", {"out": "*i32"}, {}, {}, ()))
