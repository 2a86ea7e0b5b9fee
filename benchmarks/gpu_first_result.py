"""From an initialised GPU to the first GEMM result: an archive, against compiling the same kernel on first use.

    python benchmarks/gpu_first_result.py ARCHIVE

Each measurement is a new process with CUDA's compile cache off. Imports, the loading of NVRTC's library, the
context and the input buffers come before the clock starts. The problem is untuned. The archive's process has an
empty PATH and the driver's JIT off, and fails if NVRTC was loaded, so it cannot have compiled anything.
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy
import zstandard  # noqa: F401 (kbake imports it on first use)
from cupy.cuda import nvrtc

import kbake
import kbake.archive.library
import kbake.launch.launcher
from kbake.tune.gpu import Gpu
from kbake.tune.script import Script

KERNELS = Path(__file__).resolve().parent.parent / "kernels"
SOURCE = KERNELS / "gemm/gemm.hip"
PROBLEM = {"dtype": "f16", "m": 500, "n": 300, "k": 700}
ROUNDS = 7


def with_nvcc(flags):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["nvcc", "-cubin", "-x", "cu", *flags, SOURCE, "-o", f"{folder}/gemm.cubin"], check=True)
        return Path(folder, "gemm.cubin").read_bytes()


def with_nvrtc(flags):
    program = nvrtc.createProgram(SOURCE.read_text(), SOURCE.name, [], [])
    nvrtc.compileProgram(program, flags)
    return nvrtc.getCUBIN(program)


def measure(archive, way):
    gpu, script = Gpu(), Script(str(KERNELS / "gemm/tune.py"))
    device, case = gpu.device, script.case(PROBLEM)
    found = numpy.empty_like(case.expected["c"])
    addresses = {name: gpu.allocate(array.nbytes, 0xFF) for name, array in (case.inputs | case.expected).items()}
    for name, array in case.inputs.items():
        gpu.upload(addresses[name], array)

    def select():
        return kbake.open(archive).select("gemm", arch=device.arch, num_cu=device.num_cu, problem=PROBLEM)

    if way != "archive":  # a compiler is told the config and the launch sizes for nothing
        solution = select()
        tile = solution.config
        flags = [f"-arch={device.arch}", f"-I{KERNELS}/include", "-DHALF=1"]
        flags += [f"-DTILE_M={tile['tile_m']}", f"-DTILE_N={tile['tile_n']}"]
    if way == "nvrtc":
        nvrtc.getVersion()

    start = time.perf_counter()
    if way == "archive":
        solution = select()
    else:
        kernel = replace(solution.kernels[0], code={"nvcc": with_nvcc, "nvrtc": with_nvrtc}[way](flags))
        solution = replace(solution, kernels=(kernel,))
    solution.launch(**addresses)
    gpu.download(addresses["c"], found)
    seconds = time.perf_counter() - start

    assert solution.origin == "default"
    assert abs(found.astype(float) - case.expected["c"]).max() <= case.allowed["c"]
    assert way != "archive" or "libnvrtc" not in Path("/proc/self/maps").read_text()
    print(seconds, device.name)


def main(archive):
    times = {"archive": [], "nvrtc": [], "nvcc": []}
    for _ in range(ROUNDS):
        for way in times:
            variables = {**os.environ, "CUDA_CACHE_DISABLE": "1"}
            variables |= {"PATH": "", "CUDA_DISABLE_PTX_JIT": "1"} if way == "archive" else {}
            answer = subprocess.check_output([sys.executable, __file__, archive, way], env=variables, text=True)
            seconds, name = answer.strip().split(maxsplit=1)
            times[way].append(float(seconds) * 1000)
    print(f"{name}: median of {ROUNDS} processes")
    for way, each in times.items():
        ratio = median(each) / median(times["archive"])
        print(f"{way:8}{median(each):9.2f} ms  ({min(each):.2f} to {max(each):.2f})  {ratio:6.1f}x")


if __name__ == "__main__":
    (measure if sys.argv[2:] else main)(*sys.argv[1:])
