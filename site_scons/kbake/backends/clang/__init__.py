"""HIP, OpenCL C and AMDGPU assembly, compiled by clang and linked by lld."""

import re

from kbake.backends.interface import BackEnd, Variable
from kbake.declare.language import Language


def _is_integer(value: str) -> bool:
    """An assembler's symbol can hold nothing else."""
    return bool(re.fullmatch(r"-?([0-9]+|0[xX][0-9a-fA-F]+)", value))


HIP = Language("hip", (".hip", ".cpp"))
OPENCL = Language("opencl", (".cl",))
ASSEMBLY = Language("assembly", (".s",), takes_define=_is_integer, kdb_define_flag="-Wa,-defsym,")

BACK_END = BackEnd(
    module="kbake.backends.clang.toolchain",
    languages=(HIP, OPENCL, ASSEMBLY),
    vendors=("amd",),
    variables=(
        Variable("clang", "the compiler, or zig for the `toolchain` extra's"),
        Variable("lld", "the linker, in place of the compiler's own"),
        Variable("device_libs", "the folder of ROCm's device libraries, or none"),
        Variable("code_object_version", "4, 5 or 6; by default 5, and 6 for generic targets", ("4", "5", "6")),
    ),
    host_variables=("ROCM_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH"),
    packages=("ziglang",),
    decides_archs=True,
)
