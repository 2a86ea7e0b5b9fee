"""Builds one generated library with kbake and with Ninja, interleaved, and prints medians and ratios.

    python benchmarks/rebuild.py [--sizes 1000,10000,100000] [--release FOLDER] [--plot docs/scaling.png]

--release names a checkout of an earlier kbake, which then builds a copy of each tree as one more peer.
Needs Debian's clang-22, lld-22, ninja-build, ccache, zstd and gcc; --plot needs matplotlib.
"""

import argparse
import bz2
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median

from trees import ARCH, GEMMS, REPOSITORY, Archive, Tree, environment, stand_in

JOBS = len(os.sched_getaffinity(0))
OPEN_ONE = """\
import sys, time, kbake, kbake.archive.library
start = time.perf_counter()
solution = kbake.open(sys.argv[1]).select("gemm00", num_cu=104, problem={"m": 8, "n": 64, "k": 256})
print(time.perf_counter() - start)
assert solution.origin == "tuned" and solution.kernels[0].code
"""


class Bench:
    def __init__(self, tree: Tree, release: Path | None) -> None:
        self.tree = tree
        self.release = release
        self.times: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.peak_mb: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self.env = {**environment(), "CCACHE_DIR": f"{tree.root}/ccache"}

    def run(self, case: str, tool: str, *argv: object, **variables: str) -> None:
        """GNU time starts the command, so that its peak memory is not this script's."""
        os.sync()
        peak = self.tree.root / "peak"
        command = ["/usr/bin/time", "-f", "%M", "-o", peak, *argv]
        start = time.perf_counter()
        env = {**self.env, **variables}
        subprocess.run(list(map(str, command)), cwd=self.tree.root, env=env, check=True, stdout=subprocess.DEVNULL)
        self.times[case][tool].append(time.perf_counter() - start)
        self.peak_mb[case][tool] = max(self.peak_mb[case][tool], int(peak.read_text()) * 1024 / 1e6)
        print(f"  {case}, {tool}: {self.times[case][tool][-1]:.2f} s", file=sys.stderr)

    def kbake(self, case: str, compiled: int) -> None:
        builds = [("kbake", self.tree.root, REPOSITORY)]
        if self.release:
            builds.append(("release", self.tree.copy_sources("release"), self.release))
        for tool, root, checkout in builds:
            words = ["-C", root, f"-j{JOBS}", f"arch={ARCH}", f"clang={self.tree.clang}", f"lld={self.tree.lld}"]
            self.run(case, tool, sys.executable, "-m", "SCons", *words, PYTHONPATH=f"{checkout}/site_scons")
            assert json.loads((root / "build/report.json").read_bytes())["compiled"] == compiled

    def ninja(self, case: str, name: str = "ninja") -> None:
        self.run(case, name, "ninja", f"-j{JOBS}", "-f", f"{name}.ninja")

    def wipe(self) -> None:
        for name in ("build", "dist", "ninja", "ninja+ccache", "ccache", "release"):
            shutil.rmtree(self.tree.root / name, ignore_errors=True)

    def median(self, case: str, tool: str) -> float:
        return median(self.times[case][tool])

    def peak(self, tool: str) -> float:
        return max(tools.get(tool, 0) for tools in self.peak_mb.values())

    def show(self, title: str) -> None:
        print(f"\n{title}, -j{JOBS}")
        for case, tools in self.times.items():
            ours = self.median(case, "kbake")
            peers = [f"{t} {median(s):.3f} s ({ours / median(s):.3f}x)" for t, s in tools.items() if t != "kbake"]
            print(f"  {case:14} n={len(tools['kbake'])}  kbake {ours:.3f} s; {'; '.join(peers)}")
            print(f"  {'':14} peak {'; '.join(f'{tool} {mb:.0f} MB' for tool, mb in self.peak_mb[case].items())}")
        raw = sum(each.object_bytes for each in Archive(str(self.tree.archive)).solvers.values())
        ours, tar = self.tree.archive.stat().st_size, (self.tree.root / "ninja/all.tar.zst").stat().st_size
        print(
            f"  size           {raw / self.tree.count:,.0f} B an object; .kbake {ours / raw:.1%}; tar {tar / raw:.1%}"
        )
        sys.stdout.flush()


def real_compiler(work: Path, clang: str, lld: str, repeats: int, release: Path | None) -> Tree:
    bench = Bench(tree := Tree(work / "real", len(GEMMS), 1, clang, lld), release)
    for _ in range(repeats):
        bench.wipe()
        bench.kbake("cold", len(GEMMS))
        for name, launcher in (("ninja", ""), ("ninja+ccache", "ccache")):
            tree.write_ninja(name, launcher)
            bench.ninja("cold", name)
        tree.add_comment()
        bench.kbake("comment", 0)
        bench.ninja("comment")
        bench.ninja("comment", "ninja+ccache")
        if "preprocessed_cache_hit\t0\n" in subprocess.check_output(
            ["ccache", "--print-stats"], env=bench.env, text=True
        ):
            sys.exit("ccache had no hit, so the comparison would be unfair")
    bench.show(f"{len(GEMMS)} jobs of the GEMM with {clang}")
    return tree


def archive_size(work: Path, clang: str) -> None:
    root = work / "size"
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(REPOSITORY / "kernels", root / "kernels")
    shutil.copy(work / "real/SConstruct", root)
    command = [sys.executable, "-m", "SCons", "-s", f"arch={ARCH}", f"clang={clang}", "solver=gemm", "configs=all"]
    subprocess.run(command, cwd=root, env=environment(), check=True)
    print()
    for title, folder in (("the library's GEMM at configs=all", root), ("the wider GEMM above", work / "real")):
        (path,) = (folder / "dist").iterdir()
        sizes = [len(bz2.compress(code)) for _, code in Archive(str(path)).objects()]
        size = path.stat().st_size
        print(
            f"{title}: {len(sizes)} objects; .kbake {size:,} B; bzip2 each {sum(sizes):,} B ({size / sum(sizes):.3f}x)"
        )


def at_scale(work: Path, jobs: int, tools: tuple[str, str], repeats: int, release: Path | None) -> Bench:
    bench = Bench(tree := Tree(work / str(jobs), jobs, 20, *tools), release)
    (tree.root / "Empty").write_text("DefaultEnvironment(tools=[])\nDefault(Alias('nothing'))\n")
    bench.kbake("cold", jobs)
    tree.write_ninja("ninja")
    bench.ninja("cold")
    for _ in range(3 * repeats):
        bench.kbake("nothing to do", 0)
        bench.ninja("nothing to do")
        bench.run("nothing to do", "empty scons", sys.executable, "-m", "SCons", "-f", "Empty")
    for _ in range(repeats):
        tree.add_row()
        tree.write_ninja("ninja")  # a generator's work, which is not counted against Ninja
        bench.kbake("one new row", 1)
        bench.ninja("one new row")
    for _ in range(repeats):
        readers = [("kbake", tree.archive, REPOSITORY)]
        if release:
            readers.append(("release", tree.root / "release/dist" / tree.archive.name, release))
        for tool, archive, checkout in readers:
            env = {**bench.env, "PYTHONPATH": f"{checkout}/site_scons"}
            answer = subprocess.check_output([sys.executable, "-c", OPEN_ONE, archive], env=env)
            bench.times["one kernel"][tool].append(float(answer))
        with tempfile.TemporaryDirectory(dir=work) as folder:
            bench.run("one kernel", "untar", "tar", "--zstd", "-xf", "ninja/all.tar.zst", "-C", folder)
    bench.show(f"{jobs:,} jobs in 20 solvers with the stand-in")
    return bench


def plot(benches: dict[int, Bench], path: str) -> None:
    from matplotlib.figure import Figure

    panels: dict[str, Callable[[Bench, str], float]] = {
        f"{case}, s": lambda bench, tool, case=case: bench.median(case, tool)
        for case in ("nothing to do", "one new row", "cold")
    }
    panels["peak memory, MB"] = Bench.peak
    figure = Figure(figsize=(11, 2.9), layout="constrained")
    for axes, (title, value) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for tool, label in (("kbake", "kbake"), ("ninja", "Ninja and tar")):
            axes.loglog(list(benches), [value(bench, tool) for bench in benches.values()], "o-", label=label)
        axes.set(title=title, xlabel="jobs")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", default="1000,10000,100000", help="job counts for the stand-in")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--compiler-repeats", type=int, default=3, help="for the cases with the real compiler")
    parser.add_argument("--release", type=lambda text: Path(text).resolve(), metavar="FOLDER")
    parser.add_argument("--plot", metavar="PNG")
    arguments = parser.parse_args()
    paths = {name: shutil.which(name) for name in ("clang-22", "ld.lld-22", "ninja", "ccache", "zstd", "gcc", "time")}
    if missing := [name for name, path in paths.items() if not path]:
        sys.exit(f"install {', '.join(missing)}")
    with tempfile.TemporaryDirectory(prefix="kbake-benchmark-") as folder:
        work = Path(folder)
        real = real_compiler(work, paths["clang-22"], paths["ld.lld-22"], arguments.compiler_repeats, arguments.release)
        archive_size(work, real.clang)
        tools = stand_in(work, real)
        sizes = map(int, arguments.sizes.split(","))
        benches = {jobs: at_scale(work, jobs, tools, arguments.repeats, arguments.release) for jobs in sizes}
    if arguments.plot:
        plot(benches, arguments.plot)


if __name__ == "__main__":
    main()
