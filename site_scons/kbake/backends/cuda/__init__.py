"""CUDA, and HIP that keeps to what the two share, compiled for NVIDIA GPUs by nvcc or NVRTC."""

from kbake.backends.clang import HIP, OUTLINE, syncs_grid, template_to_instantiate
from kbake.backends.interface import BackEnd, Variable
from kbake.declare.language import Language

CUDA = Language(
    "cuda",
    (".cu",),
    read_details=template_to_instantiate,
    hint="`language: hip` to a kernel that is valid HIP",
    syncs_grid=syncs_grid,
    outline=OUTLINE,
)

BACK_END = BackEnd(
    module="kbake.backends.cuda.toolchain",
    languages=(CUDA, HIP),
    vendors=("nvidia",),
    variables=(Variable("nvcc", "NVIDIA's compiler, or nvrtc for the `cuda` extra's"),),
    host_variables=("CUDA_HOME", "CUDA_PATH", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
    packages=("nvidia",),
    decides_archs=True,
)
