"""Times a program's first step, and counts what Triton does in it. With no FIGURES variable, it only runs the step."""

import hashlib
import json
import os
import sys
import time
from collections import Counter

import torch
import triton


def seconds_since_start():
    with open("/proc/self/stat") as file:
        ticks = int(file.read().rpartition(") ")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")


def measure(prepare):
    figures = Counter(imports=seconds_since_start())
    torch.manual_seed(0)
    step = prepare()
    if "FIGURES" not in os.environ:
        step()
        return
    compile_kernel, benchmark = triton.compiler.compile, triton.runtime.Autotuner._bench

    def timed_compile(*arguments, **options):
        before = sum(os.times()[:4])
        try:
            return compile_kernel(*arguments, **options)
        finally:
            figures["compile_cpu"] += sum(os.times()[:4]) - before

    def counted_benchmark(*arguments, **options):
        figures["benchmarks"] += 1
        return benchmark(*arguments, **options)

    def count_c_compilers(event, arguments):
        figures["c_compiles"] += event == "subprocess.Popen" and "-shared" in arguments[1]

    triton.compiler.compile, triton.runtime.Autotuner._bench = timed_compile, counted_benchmark
    triton.knobs.compilation.listener = lambda cache_hit, **more: figures.update(compiles=int(not cache_hit))
    sys.addaudithook(count_c_compilers)
    torch.cuda.synchronize()
    start = time.perf_counter()
    results = step()
    torch.cuda.synchronize()
    figures["step"] = time.perf_counter() - start
    bits = hashlib.sha256(b"".join(each.detach().float().cpu().numpy().tobytes() for each in results))
    with open(os.environ["FIGURES"], "w") as file:
        json.dump({**figures, "bits": bits.hexdigest()[:12]}, file)
