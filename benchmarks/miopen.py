"""Builds examples/miopen whole, and has a separate program call MIOpen's Find against the result.

    python benchmarks/miopen.py [--keep FOLDER]
    python benchmarks/miopen.py --perf-db gfx1030_36.db.bz2

With --perf-db, it only asks about all the problems of that DB, and with its configs. Needs libmiopen-dev,
libamdhip64-dev and a C compiler.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from trees import REPOSITORY, environment

ARCHS = ("gfx1030", "gfx1100", "gfx90a")
BUILD = (f"arch={','.join(ARCHS)}", "format=kbake,deb,kdb", "kdb_dir=/usr/lib/share/miopen/db")
NEW_PROBLEM = "MIOpenDriver conv -n 32 -c 96 -H 28 -W 28 -k 128 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -F 1\n"


class Timed(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    output: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU time, {self.peak_bytes / 1e6:.0f} MB"


def scons(root, *arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "SCons", "-Q", *arguments]
    with subprocess.Popen(command, cwd=root, env=environment(), stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"scons {' '.join(arguments)} failed")
    return Timed(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss, output)


def work_done(root):
    report = json.loads((root / "build/report.json").read_text())
    return ", ".join(f"{report[name]:,} {name}" for name in ("asked", "compiled", "checked"))


def look_ups(program, root, kdbs, target_id, num_cu):
    """The distinct keys that the program's MIOpen finds, and those that it does not.

    It runs once with every solver tried, and then in the default mode, which takes the best from the first run.
    """
    problems, log = (root / "kernels/conv/resnet50.txt").read_text(), ""
    with tempfile.TemporaryDirectory() as home:
        variables = {"HOME": home, "MIOPEN_SYSTEM_DB_PATH": kdbs, "MIOPEN_LOG_LEVEL": "6"}
        for mode in ({"MIOPEN_FIND_MODE": "NORMAL"}, {}):
            options = {"input": problems, "env": variables | mode, "capture_output": True, "text": True, "check": True}
            log += subprocess.run([program, target_id, str(num_cu)], **options).stderr
    return [set(re.findall(f"{words} binary for: (.*)", log)) for words in ("Successfully loaded", "Unable to load")]


def run_example(root):
    asking = scons(root, BUILD[0], "list", "build_dir=asking")
    cold = scons(root, *BUILD)
    print(f"cold build       {cold}; {work_done(root)}")
    shares = f"{asking.seconds / cold.seconds:.3f}x of the cold build, {asking.cpu_seconds / cold.cpu_seconds:.3f}x CPU"
    print(f"asking alone     {asking}; {shares}")
    print(f"nothing to do    {scons(root, *BUILD)}; {work_done(root)}")
    program, (kdbs,) = root / "find", root.glob("dist/*-kdb")
    subprocess.run(["cc", "-rdynamic", REPOSITORY / "benchmarks/miopen_find.c", "-lMIOpen", "-o", program], check=True)
    for arch in ARCHS:
        listing = [sys.executable, "-m", "kbake", "list", *root.glob(f"dist/*-{arch}.kbake"), "--json"]
        targets = json.loads(subprocess.check_output(listing, env=environment()))
        origins = {(*each["problem"].values(),): each["origin"] for each in targets}
        target_id = "gfx90a:sramecc+:xnack-" if arch == "gfx90a" else arch
        found = [look_ups(program, root, kdbs, target_id, count) for count in {each["num_cu"] for each in targets}]
        hits, misses = (len(set().union(*each)) for each in zip(*found, strict=True))
        kdb, deb = (path.stat().st_size // 1000 for path in (kdbs / f"{arch}.kdb", *root.glob(f"dist/*-{arch}_*.deb")))
        defaults = list(origins.values()).count("default")
        print(
            f"{arch}: {len(origins)} keys, {defaults} default; {hits} hits, {misses} misses; kdb {kdb} KB, deb {deb} KB"
        )
    with open(root / "kernels/conv/resnet50.txt", "a") as problems:
        problems.write(NEW_PROBLEM)
    print(f"one new problem  {scons(root, *BUILD)}; {work_done(root)}")


def ask_about(root, perf_db):
    name = Path(shutil.copy(perf_db, root / "kernels/conv")).name
    (root / "kernels/conv/solver.yaml").write_text(f"miopen: {{problems: [{name}], db: {name}}}\n")
    arch, count = re.match(r"(gfx\w+)_([0-9]+)", name).groups()
    for case in ("asking", "remembered"):
        listing = scons(root, f"arch={arch}", f"num_cu={count}", "list")
        names = listing.output.split()
        print(f"{case:11} {listing}; {len(names):,} targets, {sum('-tuned-' in each for each in names):,} tuned")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--perf-db", metavar="FILE")
    parser.add_argument("--keep", metavar="FOLDER", help="build in this new folder, and leave it there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="kbake-benchmark-") as work:
        root = Path(shutil.copytree(REPOSITORY / "examples/miopen", arguments.keep or f"{work}/miopen")).absolute()
        if arguments.perf_db:
            ask_about(root, arguments.perf_db)
        else:
            run_example(root)


if __name__ == "__main__":
    main()
