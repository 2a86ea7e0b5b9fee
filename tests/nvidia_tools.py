"""Projects that compile with the nvcc and the NVRTC of NVIDIA's own wheels."""

import subprocess
import sys
from pathlib import Path

import pytest

import needs
from harness import environment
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


def gpu_arch():
    """That of this machine's NVIDIA GPU. It is asked in a process of its own, so that this one holds no context."""
    program = "from kbake.launch.devices import find_device; print(find_device(['nvidia'], 0).arch)"
    asked = subprocess.run([sys.executable, "-c", program], env=environment(), capture_output=True, text=True)
    return asked.stdout.strip() or pytest.skip("needs an NVIDIA GPU")


def for_nvidia(project, name="nvrtc"):
    project.variables = {"arch": "sm_90", "nvcc": compiler(name), "clang": "/no/clang/is/needed"}
    return project
