"""Runs every packaged config of examples/triton on a GPU against float64, in a process that cannot import Triton.

    python benchmarks/triton_correctness.py ARCHIVE

Build the archive with configs=all. The sizes are odd, smaller than a tile, or multiples of 16.
"""

import sys
from collections import Counter
from contextlib import closing
from itertools import product
from pathlib import Path

import kbake
from kbake.archive.reader import Archive
from kbake.tune.gpu import Gpu
from kbake.tune.script import Script
from kbake.tune.trial import try_candidate

KERNELS = Path(__file__).resolve().parent.parent / "examples/triton/kernels"
GEMM_SIZES = [(1, 1, 1), (3, 5, 7), (1, 16, 16), (33, 65, 128), (127, 48, 1041), (256, 256, 256), (1300, 333, 1001)]
ATTENTION_SIZES = [(1, 1), (3, 31), (2, 128), (5, 333), (2, 1025)]
PROBLEMS = {
    "gemm": [{"dtype": t, "m": m, "n": n, "k": k} for t, (m, n, k) in product(("fp16", "fp32"), GEMM_SIZES)],
    "attention": [
        {"head_dim": head_dim, "causal": causal, "heads": heads, "length": length}
        for head_dim, causal, (heads, length) in product((64, 128), (False, True), ATTENTION_SIZES)
    ],
}


def main(path):
    sys.modules["triton"] = None  # any import of it now fails
    gpu, library = Gpu(), kbake.open(path)
    device, has_failed = gpu.device, False
    with closing(Archive(path)) as archive:
        packaged = {name: summary.objects for name, summary in archive.solvers.items()}
    for solver, problems in PROBLEMS.items():
        script = Script(str(KERNELS / solver / "tune.py"))
        statuses, configs, objects = Counter(), set(), {}
        for problem in problems:
            case = script.case(problem)
            for solution in library.candidates(solver, arch=device.arch, num_cu=device.num_cu, problem=problem):
                outcome = try_candidate(gpu, script, case, solution)
                statuses[outcome.status] += 1
                configs.add(tuple(solution.config.values()))
                objects |= {kernel.code: kernel.shared_bytes for kernel in solution.kernels}
                if outcome.status != "ok":
                    print(problem, solution.config, outcome.detail)
        print(
            f"{device.name}, {solver}: {len(configs)} configs and {len(objects)} of {packaged[solver]} objects on "
            f"{len(problems)} problems, with up to {max(objects.values()):,} shared bytes; runs: {dict(statuses)}"
        )
        has_failed |= set(statuses) != {"ok"} or len(objects) != packaged[solver]
    return has_failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
