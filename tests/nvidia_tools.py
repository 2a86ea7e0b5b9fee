"""Projects that compile with the nvcc and the NVRTC of NVIDIA's own wheels."""

from pathlib import Path

import needs
from kbake.backends.host import package_folders


def wheel_folders():
    return [f"{folder}/cu13" for folder in package_folders("nvidia")]


def compiler(name):
    """The value of nvcc= that chooses it."""
    wanted = {"nvcc": "bin/nvcc", "nvrtc": "lib/libnvrtc.so.13"}[name]
    paths = [path for folder in wheel_folders() if (path := Path(folder, wanted)).exists()]
    if not paths:
        needs.missing(f"the Python package nvidia-cuda-{name}")
    return name if name == "nvrtc" else needs.program("g++") and paths[0]


def for_nvidia(project, name="nvrtc"):
    project.variables = {"arch": "sm_90", "nvcc": compiler(name), "clang": "/no/clang/is/needed"}
    return project
