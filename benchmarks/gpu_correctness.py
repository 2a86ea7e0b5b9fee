"""Runs every packaged GEMM config on a GPU against a float64 product.

    python benchmarks/gpu_correctness.py ARCHIVE

Build the archive with configs=all. The sizes are odd, smaller than a tile, or shorter than the split count.
"""

import sys
from collections import Counter
from pathlib import Path

import kbake
from kbake.tune.gpu import Gpu
from kbake.tune.script import Script
from kbake.tune.trial import try_candidate

SCRIPT = Path(__file__).resolve().parent.parent / "kernels/gemm/tune.py"
SIZES = [(1, 1, 1), (3, 5, 7), (33, 65, 129), (127, 1, 1025), (1, 257, 4099), (256, 256, 256), (515, 333, 1001)]


def main(archive):
    gpu, script, library = Gpu(), Script(str(SCRIPT)), kbake.open(archive)
    device = gpu.device
    statuses, configs, deduced = Counter(), set(), set()
    for dtype in ("f16", "f32"):
        for m, n, k in SIZES:
            problem = {"dtype": dtype, "m": m, "n": n, "k": k}
            case = script.case(problem)
            for solution in library.candidates("gemm", arch=device.arch, num_cu=device.num_cu, problem=problem):
                outcome = try_candidate(gpu, script, case, solution)
                statuses[outcome.status] += 1
                configs.add(tuple(solution.config.values()))
                if solution.config["split_k"] == -1:
                    deduced.add(solution.kernels[0].grid[1])
                if outcome.status != "ok":
                    print(problem, solution.config, outcome.detail)
    print(f"{device.name}, archive for {solution.arch}: {len(configs)} configs on {2 * len(SIZES)} problems")
    print(f"runs: {dict(statuses)}; split_k=-1 became {sorted(deduced)}")
    return set(statuses) != {"ok"}


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
