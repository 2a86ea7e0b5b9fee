"""A cold build on two Dask workers beside a local -j2, and how fast the driver can hand out jobs.

    python benchmarks/cluster.py [--jobs 288] [--quick-jobs 4000]

Needs the `cluster` extra, and Debian's clang-22, lld-22 and gcc. Everything listens on loopback.
"""

import argparse
import json
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from distributed import Client

from trees import ARCH, Tree, environment, stand_in

PRIVATE = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
RECORD_TIMES = """\
import atexit, json, os, pathlib
atexit.register(lambda: pathlib.Path("times.json").write_text(json.dumps(os.times())))
"""


class Cluster(NamedTuple):
    address: str
    scheduler: psutil.Process


class Cost(NamedTuple):
    """Seconds. All but the first are CPU time."""

    wall: float
    driver: float
    children: float
    scheduler: float


@contextmanager
def two_workers(work: Path) -> Iterator[Cluster]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(name: str, *arguments: str) -> int:
            (work / name).mkdir()
            argv = [sys.executable, "-m", "dask", *arguments, *PRIVATE]
            process = stack.enter_context(subprocess.Popen(argv, cwd=work / name, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process.pid

        scheduler = start("scheduler", "scheduler", "--port", str(port))
        for name in ("one", "two"):
            start(name, "worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", ".")
        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield Cluster(address, psutil.Process(scheduler))


def cold(tree: Tree, cluster: Cluster, how: str) -> Cost:
    for name in ("build", "dist"):
        shutil.rmtree(tree.root / name, ignore_errors=True)
    (tree.root / "Timed").write_text(RECORD_TIMES + (tree.root / "SConstruct").read_text())
    argv = [sys.executable, "-m", "SCons", "-sf", "Timed", f"arch={ARCH}", f"clang={tree.clang}", f"lld={tree.lld}"]
    start, before = time.perf_counter(), sum(cluster.scheduler.cpu_times()[:2])
    subprocess.run([*argv, how], cwd=tree.root, env=environment(), check=True)
    wall, scheduler = time.perf_counter() - start, sum(cluster.scheduler.cpu_times()[:2]) - before
    report = json.loads((tree.root / "build/report.json").read_bytes())
    assert (report["compiled"], report["warnings"]) == (tree.count, [])
    times = json.loads((tree.root / "times.json").read_bytes())
    return Cost(wall, sum(times[:2]), sum(times[2:4]), scheduler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--jobs", type=int, default=288, help="GEMM jobs for the real compiler")
    parser.add_argument("--quick-jobs", type=int, default=4000, help="jobs for the stand-in")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    tools = shutil.which("clang-22"), shutil.which("ld.lld-22")
    if not all(tools):
        sys.exit("install clang-22 and lld-22")
    with tempfile.TemporaryDirectory(prefix="kbake-benchmark-") as folder, two_workers(work := Path(folder)) as cluster:
        real, local, remote = Tree(work / "real", arguments.jobs, 1, *tools), [], []
        for _ in range(arguments.repeats):
            local.append(cold(real, cluster, "-j2"))
            expected = real.archive.read_bytes()
            remote.append(cold(real, cluster, f"cluster={cluster.address}"))
            assert real.archive.read_bytes() == expected
        here, there = (Cost(*map(median, zip(*costs, strict=True))) for costs in (local, remote))
        print(f"{real.count} GEMM jobs, median of {arguments.repeats}")
        print(f"  -j2 {here.wall:.1f} s; two workers {there.wall:.1f} s ({there.wall / here.wall:.2f}x)")
        print(f"  CPU a job: all compilers {1000 * here.children / real.count:.0f} ms", end="; ")
        print(f"the driver's preprocessor alone {1000 * there.children / real.count:.1f} ms")
        quick = Tree(work / "quick", arguments.quick_jobs, 20, *stand_in(work, real))
        cost = cold(quick, cluster, f"cluster={cluster.address}")
        print(f"{quick.count:,} stand-in jobs: {quick.count / cost.wall:.0f} a second with all on this machine")
        for name, seconds in (("driver", cost.driver), ("scheduler", cost.scheduler)):
            print(
                f"  {name}: {1000 * seconds / quick.count:.2f} ms of CPU a job, or {quick.count / seconds:.0f} a second"
            )


if __name__ == "__main__":
    main()
