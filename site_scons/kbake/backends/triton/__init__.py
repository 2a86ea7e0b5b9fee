"""Triton kernels, compiled ahead of time by Triton's own compiler."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from kbake.backends.interface import BackEnd, Variable
from kbake.backends.triton.details import OWN_DEFINES
from kbake.declare.language import Language

if TYPE_CHECKING:
    from kbake.declare.kernel_text import KernelText
    from kbake.declare.template import Template
    from kbake.model.job import Job

_KEYS = {
    "signature": {
        "description": "For Triton: the type of each parameter that is passed at launch, such as *fp16:16 or i32.",
        "type": "object",
        "additionalProperties": {"$ref": "#/$defs/tuple"},
    }
}


def _read_details(kernel: KernelText) -> dict[str, Template]:
    from kbake.backends.triton.declaration import read_details  # an idle build reads no declaration

    return read_details(kernel)


def _read_parameters(kernel: KernelText) -> dict[str, str | int]:
    from kbake.backends.triton.declaration import read_parameters

    return read_parameters(kernel)


def _kdb_key(job: Job) -> tuple[str, str]:
    """One source has many objects with the same defines, so the entry point and the signature are part of the key."""
    details = [f"{name}={value}" for name, value in job.details if name != OWN_DEFINES]
    words = [*details, *(f"-D{name}={value}" for name, value in job.defines), *job.options]
    return f"{os.path.basename(job.sources[-1])}.o", " ".join([*words, f"-mcpu={job.arch.processor}"])


# Triton's variables that decide its code. Those of the first list put no line number and no path into the object.
LAYOUT_FREE_VARIABLES = (
    *("TRITON_DEFAULT_FP_FUSION", "TRITON_FORCE_DISABLE_FP_FUSION", "TRITON_F32_DEFAULT", "DISABLE_MMA_V3"),
    *("DISABLE_MMA_V5", "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS", "AMDGCN_USE_BUFFER_OPS", "AMDGCN_USE_BUFFER_ATOMICS"),
    *("AMDGCN_ANALYZE_SMALL_TENSOR_RANGE", "AMDGCN_SCALARIZE_PACKED_FOPS", "TRITON_HIP_USE_ASYNC_COPY"),
    *("TRITON_HIP_USE_BLOCK_PINGPONG", "TRITON_HIP_USE_IN_THREAD_TRANSPOSE", "TRITON_HIP_USE_COEXEC_SCHEDULER"),
    *("TRITON_HIP_USE_EXPERT_SCHEDULING", "TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "TRITON_LIBDEVICE_PATH"),
    "TRITON_AMD_CODEGEN_PATH",
)
_OTHER_VARIABLES = (
    "TRITON_DEBUG",
    "TRITON_DISABLE_LINE_INFO",
    "DISABLE_LLVM_OPT",
    "DISABLE_PTXAS_OPT",
    "PTXAS_OPTIONS",
)

TRITON = Language(
    "triton",
    (".py",),
    _KEYS,
    _read_details,
    kdb_key=_kdb_key,
    read_parameters=_read_parameters,
    has_own_compiler=True,
    is_python=True,
    outline="kbake.backends.triton.outline:outline",
)

TRITON_IR = Language("triton-ir", (), has_own_compiler=True)
"""What Triton's front end has made of a function. No declaration has it; a provider plans such jobs."""

BACK_END = BackEnd(
    module="kbake.backends.triton.toolchain",
    languages=(TRITON, TRITON_IR),
    vendors=("amd", "nvidia"),
    variables=(Variable("triton", "the Python that has Triton; by default the running one"),),
    compiler_variables=LAYOUT_FREE_VARIABLES + _OTHER_VARIABLES,
    packages=("triton",),
)
