"""Names the likely cause of a failure that comes from what the toolchain lacks."""

import re
from collections.abc import Sequence

# A word of the job's first command: (what the compiler then says, the remedy).
_ADVICE = {
    "-nogpulib": (
        r"undefined (hidden |protected )?symbol",
        "No device libraries are linked. If that symbol is a built-in function, name them with device_libs=.",
    ),
    "-nogpuinc": (
        r"'(hip/\w+\.h|__global__|__device__|__host__|__half|threadIdx|blockIdx)'",
        "HIP's headers were not found. Set ROCM_PATH, or pass a header that defines these with -include.",
    ),
    "fill": (
        r"amdgcn bitcode path",
        "No device libraries were found, and this kernel calls one. Name them with device_libs=.",
    ),
    "-cl-no-stdinc": (
        r"unknown type name|undeclared (identifier|function)",
        "This clang has no OpenCL header, so no built-in types or functions. Name another with clang=.",
    ),
}


def with_advice(message: str, argv: Sequence[str]) -> str:
    remedies = [remedy for flag, (words, remedy) in _ADVICE.items() if flag in argv and re.search(words, message)]
    return "\n".join([message, *remedies])
