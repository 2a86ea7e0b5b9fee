"""The Triton example's GEMM from an archive, beside the same function under Triton's JIT, on a GPU.

    python benchmarks/gpu_launch.py ARCHIVE

Build examples/triton with the Triton that runs this. It measures a call from PyTorch, the
kernel's own time, and a new process's first result. Both sides take turns, and must give the same result.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import torch
import triton

import kbake

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "examples/triton/kernels/gemm"))
gemm = importlib.import_module("gemm").gemm

DTYPES = {"fp16": torch.float16, "fp32": torch.float32}
SMALL = {"dtype": "fp16", "m": 64, "n": 64, "k": 32}
"""Its kernel takes less time than a call, so the GPU never holds the caller up."""
FIRST = {"dtype": "fp16", "m": 512, "n": 512, "k": 512}
TIMED_KERNELS = [
    ("fp16", 1024, 1024, 1024),
    ("fp16", 4096, 4096, 4096),
    ("fp16", 16, 4096, 4096),
    ("fp16", 1000, 333, 2049),
    ("fp16", 1024, 1000, 1024),
    ("fp16", 1024, 1024, 1000),
    ("fp32", 2048, 2048, 2048),
]
CALLS, ROUNDS, LAUNCHES_IN_A_GRAPH, PROCESSES = 2000, 21, 20, 5


def matrices(problem):
    m, n, k = problem["m"], problem["n"], problem["k"]
    return [torch.randn(shape, device="cuda", dtype=DTYPES[problem["dtype"]]) for shape in ((m, k), (k, n), (m, n))]


def jit_call(problem, config, a, b, c):
    """Triton is told the config and the grid for nothing."""
    m, n, k, bm, bn, bk, warps = problem["m"], problem["n"], problem["k"], *config.values()
    grid = (triton.cdiv(m, bm) * triton.cdiv(n, bn),)
    return lambda: gemm[grid](a, b, c, m, n, k, BM=bm, BN=bn, BK=bk, num_warps=warps, num_stages=2)


def assert_same_result(calls, c):
    results = []
    for call in calls:
        c.fill_(float("nan"))
        call()
        results.append(c.clone())
    assert all(torch.equal(results[0], each) for each in results)


def in_turns(measures):
    return [median(each) for each in zip(*([measure() for measure in measures] for _ in range(ROUNDS)), strict=True)]


def seconds_of_a_call(call):
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS


def compare_calls(kernels):
    a, b, c = matrices(SMALL)
    m, n, k = SMALL["m"], SMALL["n"], SMALL["k"]
    solution = kernels.select("gemm", device=0, problem=SMALL)
    calls = [
        lambda: kernels.select("gemm", device=a.device, problem={"dtype": "fp16", "m": m, "n": n, "k": k}).launch(
            a=a, b=b, c=c
        ),
        lambda: solution.launch(a=a, b=b, c=c),
        jit_call(SMALL, solution.config, a, b, c),
    ]
    assert_same_result(calls, c)
    both, launch, jit = (1e6 * each for each in in_turns([partial(seconds_of_a_call, call) for call in calls]))
    print(
        f"select and launch {both:.2f} us, launch alone {launch:.2f} us, Triton's JIT {jit:.2f} us: {both / jit:.2f}x"
    )


def captured(call):
    """A function that gives the kernel's own microseconds. A graph leaves the caller's time out."""
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(LAUNCHES_IN_A_GRAPH):
            call()

    def measure():
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) * 1000 / LAUNCHES_IN_A_GRAPH

    return measure


def compare_kernels(kernels):
    for dtype, m, n, k in TIMED_KERNELS:
        problem = {"dtype": dtype, "m": m, "n": n, "k": k}
        a, b, c = matrices(problem)
        solution = kernels.select("gemm", device=0, problem=problem)
        calls = [partial(solution.launch, a=a, b=b, c=c), jit_call(problem, solution.config, a, b, c)]
        assert_same_result(calls, c)
        own, jit = in_turns(list(map(captured, calls)))
        tile = "{bm} x {bn}".format(**solution.config)
        print(f"kernel {dtype} {m} x {n} x {k}, tile {tile}: {own:.1f} us against {jit:.1f} us, {own / jit:.3f}x")


def first_result(archive, way, config):
    """In a new process. The clock starts after the imports, with the context made and the matrices on the GPU."""
    a, b, c = matrices(FIRST)
    torch.cuda.synchronize()
    before = time.perf_counter()
    # kbake would import these on first use. Triton's own late imports are loaded as far as they can be.
    late = ["kbake.archive.library", "kbake.launch.launcher"]
    for name in late if way == "archive" else ["triton.compiler", "triton.backends.nvidia.compiler"]:
        importlib.import_module(name)
    start = time.perf_counter()
    if way == "archive":
        kbake.open(archive).select("gemm", device=0, problem=FIRST).launch(a=a, b=b, c=c)
    else:
        jit_call(FIRST, json.loads(config), a, b, c)()
    torch.cuda.synchronize()
    end = time.perf_counter()
    torch.testing.assert_close(c.cpu().float(), a.cpu().float() @ b.cpu().float(), rtol=2e-3, atol=0.05)
    print(end - start, start - before)


def compare_first_results(archive, kernels):
    config = json.dumps(kernels.select("gemm", device=0, problem=FIRST).config)
    times = {"archive": [], "cold cache": [], "warm cache": []}
    for _ in range(PROCESSES):
        with tempfile.TemporaryDirectory() as cache:
            for way, found in times.items():
                command, variables = [sys.executable, __file__, archive, way, config], {"TRITON_CACHE_DIR": cache}
                printed = subprocess.check_output(command, env=os.environ | variables, text=True)
                found.append([1000 * float(word) for word in printed.split()])
    own = median(first for first, _ in times["archive"])
    for way, found in times.items():
        firsts, imports = zip(*found, strict=True)
        print(
            f"first result, {way}: {median(firsts):.2f} ms ({min(firsts):.2f} to {max(firsts):.2f}), "
            f"{median(firsts) / own:.0f}x; late imports took {median(imports):.1f} ms more"
        )


def main(archive):
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, Triton {triton.__version__}")
    kernels = kbake.open(archive)
    compare_calls(kernels)
    compare_kernels(kernels)
    compare_first_results(archive, kernels)


if __name__ == "__main__":
    (first_result if sys.argv[2:] else main)(*sys.argv[1:])
