"""CUDA, and HIP that keeps to what the two share, compiled for NVIDIA GPUs by nvcc or NVRTC."""

from kbake.backends.clang import HIP
from kbake.backends.interface import BackEnd, Variable
from kbake.declare.language import Language

CUDA = Language("cuda", (".cu",), hint="`language: hip` to a kernel that is valid HIP")

BACK_END = BackEnd(
    module="kbake.backends.cuda.toolchain",
    languages=(CUDA, HIP),
    vendors=("nvidia",),
    variables=(Variable("nvcc", "NVIDIA's compiler, or nvrtc for the `cuda` extra's"),),
    host_variables=("CUDA_HOME", "CUDA_PATH"),
    packages=("nvidia",),
    decides_archs=True,
)
