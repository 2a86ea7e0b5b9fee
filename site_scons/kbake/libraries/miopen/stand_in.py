"""Builds the library that stands in for the HIP runtime and the BLAS libraries."""

import importlib.util
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from kbake.backends.compiler import Step, StepFailed
from kbake.model.errors import KbakeError

SOURCE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "worker", "stand_in.c")

_BLAS = re.compile(r"(rocblas_|hipblasLt)\w+", re.ASCII)
_HIP = re.compile(r"(__)?hip[A-Z]\w+|roctx\w+", re.ASCII)
# These are stood in for even if the named file does not import them, as where it only wraps the real MIOpen.
_ALWAYS = (
    *("hipInit", "hipSetDevice", "hipFree", "hipHostMalloc", "hipMemcpy", "hipMemcpyWithStream", "hipMemsetAsync"),
    *("hipStreamDestroy", "hipStreamSynchronize", "hipStreamWaitEvent", "hipModuleUnload"),
    *("hipEventDestroy", "hipEventRecord", "hipEventSynchronize"),
    *("hipExtModuleLaunchKernel", "hipModuleLaunchCooperativeKernel"),
    *("rocblas_destroy_handle", "rocblas_set_stream", "rocblas_get_atomics_mode", "rocblas_set_atomics_mode"),
    *("rocblas_gemm_ex", "rocblas_gemm_strided_batched_ex", "rocblas_sgemv"),
)
_CLANG_VERSIONS = range(40, 14, -1)


def build_stand_in(imports: Collection[str], folder: str, search_path: str, run: Callable[[Step], object]) -> str:
    """Returns its path. `imports` are the functions that MIOpen needs."""
    for name in imports:
        if name.startswith("hipGetDeviceProperties") and not name.endswith("R0600"):
            age = "too old" if name == "hipGetDeviceProperties" else "too new"
            raise KbakeError(f"it is built for a HIP that is {age}, as it calls {name}; use one for HIP 6 or 7")
    lines = ["void kbake_note_blas_call(void);"]
    for name in sorted({*imports, *_ALWAYS}):
        if _BLAS.fullmatch(name) or _HIP.fullmatch(name):
            note = "kbake_note_blas_call();" if re.search("gemm|gemv|Matmul$", name) else ""
            lines.append(f"__attribute__((weak)) long {name}(void) {{ {note} return 0; }}")
    rest, library = f"{folder}/other_functions.c", f"{folder}/stand_in.so"
    Path(rest).write_text("\n".join(lines))
    failure = "none was found"
    for compiler in _c_compilers(search_path):
        try:
            run(Step([*compiler, "-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", SOURCE, rest, "-o", library]))
            return library
        except StepFailed as error:
            failure = str(error)
    raise KbakeError(f"that needs a C compiler for this machine, such as gcc or clang, and {failure}")


def _c_compilers(search_path: str) -> Iterator[list[str]]:
    for name in ("cc", "gcc", "clang", *(f"clang-{major}" for major in _CLANG_VERSIONS), "/opt/rocm/llvm/bin/clang"):
        if path := shutil.which(name, path=search_path):
            yield [path]
    if (ziglang := importlib.util.find_spec("ziglang")) and ziglang.origin:
        yield [os.path.join(os.path.dirname(ziglang.origin), "zig"), "cc", "-fno-sanitize=undefined"]
