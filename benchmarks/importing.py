"""Times `kbake import miopen` beside a plain copy to CSV, and weighs the planning of what it wrote.

python benchmarks/importing.py gfx906_60.db.bz2 [SCons variables, such as clang=...]
"""

import argparse
import bz2
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SITE = Path(__file__).resolve().parent.parent / "site_scons"
MOST_RATIO = 5
MOST_MEGABYTES = 500

PLAIN_LOOP = """
import csv, sqlite3, sys
rows = sqlite3.connect(sys.argv[1]).execute(
    "SELECT config.*, solver, params FROM perf_db JOIN config ON config.id = perf_db.config"
)
with open(sys.argv[2], "w", newline="") as file:
    writer = csv.writer(file)
    for row in rows:
        writer.writerow(row)
"""

SCONSTRUCT = 'import kbake\nEnvironment(tools=[kbake.generate]).KernelPackage("imported", version="1")\n'
KERNEL = 'extern "C" __attribute__((global)) void run(int *out) { *out = 1; }\n'
KERNELS = "kernels:\n  - source: ../kernel.hip\n    defines:\n      PARAMS: ${instance}\n"
SIZES = ("in_channels", "in_h", "in_w", "fil_h", "fil_w", "out_channels", "batchsize", "data_type", "direction")
# What reaches the compiler: MIOpen has solvers of both kinds.
COMPILED_IN = {"configs": "", "configs and sizes": "".join(f"      {name.upper()}: ${{{name}}}\n" for name in SIZES)}


def measure(folder, *arguments):
    """A Python process's seconds, peak resident megabytes and output."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(SITE)}
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("database", type=Path, help="an SQLite perf DB under MIOpen's name for it, plain or .bz2")
    parser.add_argument("variables", nargs="*", help="for SCons")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        database, data = root / arguments.database.name.removesuffix(".bz2"), arguments.database.read_bytes()
        database.write_bytes(bz2.decompress(data) if arguments.database.suffix == ".bz2" else data)

        loops, imports = [], []
        for n in range(arguments.rounds):
            loops.append(measure(root, "-c", PLAIN_LOOP, database, f"plain{n}.csv"))
            imports.append(measure(root, "-m", "kbake", "import", "miopen", database, "-o", f"out{n}", "--json"))
        loop, imported = (statistics.median(run[0] for run in runs) for runs in (loops, imports))
        (report,) = json.loads(imports[0][2])["files"]

        kernels = (root / "out0").rename(root / "kernels")
        (root / "SConstruct").write_text(SCONSTRUCT)
        (kernels / "kernel.hip").write_text(KERNEL)
        drafts = {path: path.read_text().replace("# default:", "default:") for path in kernels.glob("*/solver.yaml")}
        plans = {}
        for label, defines in COMPILED_IN.items():
            for path, draft in drafts.items():
                path.write_text(draft + KERNELS + defines)
            plans[label] = measure(root, "-m", "SCons", "-Q", "list", f"arch={report['arch']}", *arguments.variables)

    print(f"{report['imported']:,} rows; medians of {arguments.rounds} alternating runs")
    print(f"plain loop  {loop:.2f} s")
    print(f"import      {imported:.2f} s, {imported / loop:.1f}x the loop (at most {MOST_RATIO}x)")
    for label, (seconds, megabytes, names) in plans.items():
        print(
            f"planning    {megabytes:.0f} MB at the peak (under {MOST_MEGABYTES} MB), {seconds:.1f} s, "
            f"{len(names.splitlines()):,} targets with {label} compiled in"
        )
    return imported / loop > MOST_RATIO or max(plan[1] for plan in plans.values()) >= MOST_MEGABYTES


if __name__ == "__main__":
    sys.exit(main())
