"""Builds examples/miopen whole, and has a separate program call MIOpen as PyTorch would, against the result.

    python benchmarks/miopen.py [--keep FOLDER] [--archs gfx1100]
    python benchmarks/miopen.py --perf-db gfx1030_36.db.bz2

With --perf-db, it only asks about all the problems of that DB, and with its configs. Needs libmiopen-dev,
libamdhip64-dev, PyTorch and a C compiler.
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
    return ", ".join(f"{report[name]:,} {name}" for name in ("programs", "asked", "compiled", "checked"))


def look_ups(program, dist, target_id, num_cu):
    """The distinct keys that the program's MIOpen finds, and those that it does not.

    It runs once with every solver tried, and then in the default mode, which takes the best from the first run.
    """
    problems, log = (REPOSITORY / "benchmarks/resnet50.txt").read_text(), ""
    with tempfile.TemporaryDirectory() as home:
        variables = environment() | {"HOME": home, "MIOPEN_LOG_LEVEL": "6"}
        command = [sys.executable, "-m", "kbake", "run", dist, "--", program, target_id, str(num_cu)]
        for mode in ({"MIOPEN_FIND_MODE": "NORMAL"}, {}):
            options = {"input": problems, "env": variables | mode, "capture_output": True, "text": True}
            log += (done := subprocess.run(command, **options)).stderr
            if done.returncode:  # as it may where MIOpen itself compiles a kernel that it has missed
                print(f"  the program failed on {target_id}:", *set(re.findall("MIOpen Error: (.*)", done.stderr)))
    return [set(re.findall(f"{words} binary for: (.*)", log)) for words in ("Successfully loaded", "Unable to load")]


def run_example(root, archs):
    build = (f"arch={archs}", "format=kbake,deb,kdb")
    asking = scons(root, build[0], "list", "build_dir=asking")
    (script := root / "kernels/resnet/train.py").write_text(script.read_text() + "# A comment.\n")
    print(f"recording alone  {scons(root, build[0], 'list', 'build_dir=asking')}")
    cold = scons(root, *build)
    print(f"cold build       {cold}; {work_done(root)}")
    shares = f"{asking.seconds / cold.seconds:.3f}x of the cold build, {asking.cpu_seconds / cold.cpu_seconds:.3f}x CPU"
    print(f"recording and asking {asking}; {shares}")
    print(f"nothing to do    {scons(root, *build)}; {work_done(root)}")
    count_look_ups(root, archs)


def count_look_ups(root, archs):
    program, (kdbs,) = root / "find", root.glob("dist/*-kdb")
    subprocess.run(["cc", "-rdynamic", REPOSITORY / "benchmarks/miopen_find.c", "-lMIOpen", "-o", program], check=True)
    for arch in archs.split(","):
        listing = [sys.executable, "-m", "kbake", "list", *root.glob(f"dist/*-{arch}.kbake"), "--json"]
        targets = json.loads(subprocess.check_output(listing, env=environment()))
        keys = {(*each["problem"].values(),) for each in targets}
        target_id = "gfx90a:sramecc+:xnack-" if arch == "gfx90a" else arch
        found = [look_ups(program, root / "dist", target_id, count) for count in {each["num_cu"] for each in targets}]
        hits, misses = (set().union(*each) for each in zip(*found, strict=True))
        kdb, deb = (path.stat().st_size // 1000 for path in (kdbs / f"{arch}.kdb", *root.glob(f"dist/*-{arch}_*.deb")))
        print(f"{arch}: {len(keys)} keys; {len(hits)} hits, {len(misses)} misses; kdb {kdb} KB, deb {deb} KB")
        print("  misses in", {each.partition(";")[0] for each in misses} or "no source")


def ask_about(root, perf_db):
    name = Path(shutil.copy(perf_db, root / "kernels/resnet")).name
    (root / "kernels/resnet/solver.yaml").write_text(f"miopen: {{problems: [{name}], db: {name}}}\n")
    arch, count = re.match(r"(gfx\w+)_([0-9]+)", name).groups()
    for case in ("asking", "remembered"):
        listing = scons(root, f"arch={arch}", f"num_cu={count}", "list")
        names = listing.output.split()
        print(f"{case:11} {listing}; {len(names):,} targets, {sum('-tuned-' in each for each in names):,} tuned")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--perf-db", metavar="FILE")
    parser.add_argument("--archs", default="gfx1030,gfx1100,gfx90a")
    parser.add_argument("--keep", metavar="FOLDER", help="build in this new folder, and leave it there")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="kbake-benchmark-") as work:
        root = Path(shutil.copytree(REPOSITORY / "examples/miopen", arguments.keep or f"{work}/miopen")).absolute()
        if arguments.perf_db:
            ask_about(root, arguments.perf_db)
        else:
            run_example(root, arguments.archs)


if __name__ == "__main__":
    main()
