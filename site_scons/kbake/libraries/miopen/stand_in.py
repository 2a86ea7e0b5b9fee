"""Builds the library that stands in for the HIP runtime and the BLAS libraries."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

from kbake.backends.compiler import Step
from kbake.backends.host_library import link_library
from kbake.model.errors import KbakeError

WORKER_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "worker")

_BLAS = re.compile(r"(rocblas_|hipblasLt)\w+", re.ASCII)
_HIP = re.compile(r"(__)?hip[A-Z]\w+|roctx\w+", re.ASCII)
# These are stood in for even if the named file does not import them, as where it only wraps the real MIOpen.
_ALWAYS = (
    *("hipInit", "hipSetDevice", "hipFree", "hipMemcpy", "hipMemcpyWithStream", "hipMemsetAsync"),
    *("hipStreamDestroy", "hipStreamSynchronize", "hipStreamWaitEvent", "hipModuleUnload"),
    *("hipEventDestroy", "hipEventRecord", "hipEventSynchronize"),
    *("hipExtModuleLaunchKernel", "hipModuleLaunchCooperativeKernel"),
    *("rocblas_destroy_handle", "rocblas_set_stream", "rocblas_get_atomics_mode", "rocblas_set_atomics_mode"),
    *("rocblas_gemm_ex", "rocblas_gemm_strided_batched_ex", "rocblas_sgemv"),
)


def build_stand_in(
    imports: Collection[str],
    folder: str,
    search_path: str,
    run: Callable[[Step], object],
    offered: Collection[str] = (),
) -> str:
    """Returns its path. `imports` are the functions that MIOpen needs.

    With `offered`, all the functions of the real libraries, it is the stand-in for a whole program.
    """
    for name in imports:
        if name.startswith("hipGetDeviceProperties") and not name.endswith("R0600"):
            age = "too old" if name == "hipGetDeviceProperties" else "too new"
            raise KbakeError(f"it is built for a HIP that is {age}, as it calls {name}; use one for HIP 6 or 7")
    lines = ["void kbake_note_blas_call(void);", "long kbake_succeed(void) { return 0; }"]
    lines += ["long kbake_multiply(void) { kbake_note_blas_call(); return 0; }"]
    for name in sorted({*imports, *offered, *_ALWAYS}):
        if _BLAS.fullmatch(name) or _HIP.fullmatch(name):
            body = "kbake_multiply" if re.search("gemm|gemv|Matmul$", name) else "kbake_succeed"
            lines.append(f'long {name}(void) __attribute__((weak, alias("{body}")));')
    rest, library = f"{folder}/other_functions.c", f"{folder}/stand_in.so"
    Path(rest).write_text("\n".join(lines))
    sources = [f"{WORKER_FOLDER}/{name}" for name in ("stand_in.c", *(["preload.c"] if offered else []))]
    link_library(["-w", "-fno-builtin", *sources, rest, "-o", library], search_path, run)
    return library
