"""The speed-up of the GEMM's tuned configs over its defaults, on a GPU.

    python benchmarks/gpu_tuning.py ARCHIVE TUNING_CSV

The archive is built with configs=all, and the rows are `kbake tune`'s. Both configs are measured afresh, in turns:
the tuner's own figure for a winner is the lowest of many, and so flatters it.
"""

import csv
import sys
from pathlib import Path
from statistics import geometric_mean, median

import kbake
from kbake.archive.reader import Archive
from kbake.tune.gpu import Gpu
from kbake.tune.script import Script
from kbake.tune.trial import try_candidate

SCRIPT = Path(__file__).resolve().parent.parent / "kernels/gemm/tune.py"
ROUNDS = 3


def main(archive, tuning):
    gpu, script, library = Gpu(), Script(str(SCRIPT)), kbake.open(archive)
    device, solver = gpu.device, Archive(archive).index("gemm").solver
    print(f"{device.name}\n\n| dtype | m | n | k | Tuned config | Default, ms | Tuned, ms | Speed-up |\n{'|---' * 8}|")
    ratios = []
    for row in csv.DictReader(line for line in Path(tuning).read_text().splitlines() if line[:1] != "#"):
        problem = {"dtype": row["dtype"], **{name: int(row[name]) for name in "mnk"}}
        rule = next(rule for rule in solver.defaults if rule.when.holds(solver.scope(problem, rule.config)))
        configs = [solver.named(rule.config), {param.name: int(row[param.name]) for param in solver.params}]
        solutions = [
            library.select("gemm", arch=device.arch, num_cu=device.num_cu, problem=problem, config=config)
            for config in configs
        ]
        case = script.case(problem)
        rounds = [[try_candidate(gpu, script, case, each).time_ms for each in solutions] for _ in range(ROUNDS)]
        default, tuned = map(median, zip(*rounds, strict=True))
        ratios.append(default / tuned)
        cells = [*problem.values(), "{tile_m} x {tile_n}, split {split_k}".format(**configs[1])]
        print(f"| {' | '.join(map(str, cells))} | {default:.3g} | {tuned:.3g} | {ratios[-1]:.2f} |")
    print(f"\ngeometric mean {geometric_mean(ratios):.2f}, median {median(ratios):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
