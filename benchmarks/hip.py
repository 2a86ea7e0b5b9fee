"""Builds many configs of a kernel that uses HIP's headers, with kbake and with Ninja, and prints the ratios.

    python benchmarks/hip.py [--configs 204] [--repeats 3] [--rocm FOLDER] [--clang clang-22] [--lld ld.lld-22]

It times a cold build, a new checkout with a full cache, and that after an edit to one job's defines.
Every peer must make the very objects that kbake does. Needs HIP's headers, device libraries, ninja-build and ccache.
"""

import argparse
import hashlib
import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from trees import ARCH, REPOSITORY, SCONSTRUCT, Archive, environment

JOBS = len(os.sched_getaffinity(0))
SOLVER = """\
params: {{index: {indices}}}
default: {{index: 0}}
let:
  element: "'float' if index % 3 == 0 else '__half' if index % 3 == 1 else '__hip_bfloat16'"
kernels:
  - source: rmsnorm.hip
    entry: rmsnorm<${{element}}, ${{64 * (1 + index // 3 % 16)}}, ${{1 + index // 48}}>
    defines: {{ELEMENT: "${{element}}", THREADS: "${{64 * (1 + index // 3 % 16)}}", STEPS: "${{1 + index // 48}}"}}
"""
INSTANCE = """
template __global__ void rmsnorm<ELEMENT, THREADS, STEPS>(ELEMENT *, const ELEMENT *, const ELEMENT *, int, float);
"""
HEAVY_HEADERS = "#include <hip/hip_runtime.h>\n#include <hip/hip_bf16.h>\n#include <hip/hip_fp16.h>\n"
COLD = "cold"
# Each case, with its peers. The later ones start from what a cold build has put into the caches.
CASES = {
    COLD: ("ninja", "ninja+ccache", "ninja+pch"),
    "a new checkout with a full cache": ("ninja+ccache",),
    "the same after an edit to one job": ("ninja+ccache",),
}


def write_project(root: Path, configs: int, *, edited: bool = False) -> Path:
    """The example's kernel, instantiated by defines, as a Ninja build would have it."""
    example, folder = REPOSITORY / "examples/hip/kernels", root / "kernels/rmsnorm"
    folder.mkdir(parents=True)
    (root / "SConstruct").write_text(SCONSTRUCT)
    shutil.copy(example / "include/reduce.h", folder)
    (folder / "rmsnorm.hip").write_text((example / "rmsnorm/rmsnorm.hip").read_text() + INSTANCE)
    (folder / "heavy.hip").write_text(HEAVY_HEADERS)
    (folder / "solver.yaml").write_text(SOLVER.format(indices=[*range(configs - 1), configs - 1 + edited]))
    return folder


def write_ninja(folder: Path, name: str, archive: Archive, paths: dict[str, str]) -> None:
    """Takes the plain commands from kbake's archive, and puts this machine's paths back into them."""
    index = archive.index("rmsnorm")
    compile_step, link_step = (command.argv for command in index.commands(index.jobs[0]))
    flags = [paths.get(word, word) for word in compile_step[: compile_step.index("-c")]]
    own = tuple(f"-D{define}=" for define, _ in index.jobs[0].defines)
    clang = shlex.join(word for word in flags if not word.startswith(own))
    depfile = "-Xclang -dependency-file -Xclang $out.d -Xclang -MT -Xclang $out -Xclang -sys-header-deps"
    launcher = "ccache" if name == "ninja+ccache" else ""
    pch, needs = (f"-Xclang -include-pch -Xclang {name}/h.pch", f"| {name}/h.pch") if name == "ninja+pch" else ("", "")
    linking = f"{paths['ld.lld']} {shlex.join(link_step[1:-3])} $out.o -o $out"
    lines = [
        f"builddir = {name}",
        f"rule job\n  command = {launcher} {clang} $defines {pch} {depfile} -c -o $out.o $in && {linking}",
        "  depfile = $out.d\n  deps = gcc",
        f"rule pch\n  command = {clang} -fpch-instantiate-templates -S -Xclang -emit-pch -o $out $in",
        f"build {name}/h.pch: pch heavy.hip" if pch else "",
    ]
    for number, job in enumerate(index.jobs):
        defines = " ".join(f"-D{define}={value}" for define, value in job.defines)
        lines.append(f"build {name}/{number}.co: job rmsnorm.hip {needs}\n  defines = {defines}")
    (folder / f"{name}.ninja").write_text("\n".join(lines) + "\n")


def timed(folder: Path, *argv: str, **variables: str) -> tuple[float, float]:
    """Seconds on the clock, and of CPU time."""
    env = {**environment(), **variables}
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([*argv, f"-j{JOBS}"], cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--configs", type=int, default=204)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rocm", type=os.path.abspath, default=f"{REPOSITORY}/.ci/tools/unstable/usr")
    parser.add_argument("--device-libs", help="by default, those of Debian's layout or AMD's, below --rocm")
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("--lld", default="ld.lld-22")
    arguments = parser.parse_args()
    if missing := [name for name in (arguments.clang, arguments.lld, "ninja", "ccache") if not shutil.which(name)]:
        sys.exit(f"install {', '.join(missing)}")
    rocm = Path(arguments.rocm)
    found = [*rocm.glob("amdgcn/bitcode"), *rocm.glob("lib/llvm-*/lib/clang/*/amdgcn/bitcode")]
    if not (libraries := arguments.device_libs or next(iter(found), None)):
        sys.exit(f"{rocm} has no device libraries; name a ROCm folder with --rocm")
    paths = {"clang": shutil.which(arguments.clang), "ld.lld": shutil.which(arguments.lld)}
    variables = [f"rocm={rocm}", f"device_libs={libraries}", f"clang={paths['clang']}", f"lld={paths['ld.lld']}"]
    paths["--rocm-path=rocm"] = f"--rocm-path={rocm}"
    paths["--rocm-device-lib-path=device-libs"] = f"--rocm-device-lib-path={libraries}"

    times = {case: defaultdict(list) for case in CASES}
    for _ in range(arguments.repeats):
        with tempfile.TemporaryDirectory(prefix="kbake-benchmark-") as work:
            scons = [sys.executable, "-m", "SCons", f"arch={ARCH}", "configs=all", *variables]
            for number, (case, peers) in enumerate(CASES.items()):
                folder = write_project(root := Path(work, f"checkout{number}"), arguments.configs, edited=number == 2)
                times[case]["kbake"].append(timed(root, *scons, *[f"cache={work}/cache"] * (case != COLD)))
                compiled = json.loads((root / "build/report.json").read_bytes())["compiled"]
                assert compiled == (arguments.configs, 0, 1)[number]
                archive = Archive(str(root / f"dist/bench-1-{ARCH}.kbake"))
                ours = {hashlib.sha256(code).digest() for _, code in archive.objects()}
                assert len(ours) == arguments.configs
                for name in peers:
                    write_ninja(folder, name, archive, paths)
                    times[case][name].append(timed(folder, "ninja", "-f", f"{name}.ninja", CCACHE_DIR=f"{work}/ccache"))
                    if {hashlib.sha256(path.read_bytes()).digest() for path in folder.glob(f"{name}/*.co")} != ours:
                        sys.exit(f"{name} made other objects than kbake")
                if case == COLD:
                    timed(root, *scons, f"cache={work}/cache")
                print(f"  {case}: { ({name: runs[-1] for name, runs in times[case].items()}) }", file=sys.stderr)

    print(f"{arguments.configs} configs, -j{JOBS}, median of {arguments.repeats}; all objects are identical")
    for case, tools in times.items():
        print(case)
        show(tools)


def show(times: dict[str, list[tuple[float, float]]]) -> None:
    medians = {name: [median(each) for each in zip(*runs, strict=True)] for name, runs in times.items()}
    for name, (clock, cpu) in medians.items():
        ratios = f"kbake takes {medians['kbake'][0] / clock:.2f}x, and {medians['kbake'][1] / cpu:.2f}x the CPU time"
        print(f"  {name:13} {clock:6.1f} s, {cpu:6.1f} s of CPU time  {ratios if name != 'kbake' else ''}")


if __name__ == "__main__":
    main()
