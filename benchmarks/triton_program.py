"""The first step of an unchanged Triton program on an NVIDIA GPU: from a package, and from Triton's own cache.

    python benchmarks/triton_program.py delta_rule llama

The programs are in programs/. Each run is a new process. A run from a package has an empty home folder and no C
compiler, and is strict, so it fails if the package lacks a kernel. The warm cache holds the autotuner's winners too,
and those are the winners that are recorded.
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median

import torch

PROGRAMS = Path(__file__).resolve().parent / "programs"
KBAKE = (sys.executable, "-m", "kbake")
# A file of the program's library, a text that first occurs in one of its kernels, and an edit of that.
EDITS = {
    "delta_rule": (
        "fla",
        "modules/norm/l2norm.py",
        "1 / tl.sqrt(tl.sum(b_x * b_x, 1)",
        "2 / tl.sqrt(tl.sum(b_x * b_x, 1)",
    )
}


class Case:
    def __init__(self, name, root):
        self.name, self.root, self.folder = name, root, root / "kernels" / name
        shutil.copytree(PROGRAMS, self.folder)
        (root / "SConstruct").write_text(
            "import kbake\nEnvironment(tools=[kbake.generate]).KernelPackage('program', version='1')\n"
        )
        (self.folder / "solver.yaml").write_text(f"triton: {{program: [python3, {name}.py], recordings: ['*.jsonl']}}")

    def run(self, *prefix, **variables):
        with tempfile.TemporaryDirectory() as home:
            variables = {**os.environ, "HOME": home, "FIGURES": f"{home}/figures", **variables}
            subprocess.run([*prefix, sys.executable, f"{self.name}.py"], cwd=self.folder, env=variables, check=True)
            return Counter(json.loads(Path(home, "figures").read_text()))

    def with_cache(self, *prefix):
        return self.run(*prefix, TRITON_CACHE_DIR=str(self.root / "cache"), TRITON_CACHE_AUTOTUNING="1")

    def served(self):
        return self.run(*KBAKE, "run", "--strict", self.root / "dist", "--", CC="/bin/false")

    def build(self, *arguments):
        """Gives its CPU time, and the functions whose jobs compiled."""
        gpu, before = torch.cuda.get_device_properties(0), sum(os.times()[2:4])
        arch = (f"arch=sm_{gpu.major}{gpu.minor}", f"num_cu={gpu.multi_processor_count}")
        command = [sys.executable, "-m", "SCons", "-s", f"-j{os.cpu_count()}", *arch, *arguments]
        subprocess.run(command, cwd=self.root, check=True, stdout=subprocess.DEVNULL)
        report = self.root / "build/report.json"
        ran = json.loads(report.read_text())["ran"] if report.exists() else []
        return sum(os.times()[2:4]) - before, Counter(Path(job["source"]).name for job in ran if job["compiled"])


def show(label, runs):
    counts = (max(run[name] for run in runs) for name in ("compiles", "c_compiles", "benchmarks"))
    step, imports = (median(run[name] for run in runs) for name in ("step", "imports"))
    print(f"  {label}: step {step:.3f} s, imports {imports:.1f} s;", end=" ")
    print("{} compiles, {} of C, {} benchmarks;".format(*counts), "bits", *{run["bits"] for run in runs})
    return step


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def compare(case, repeats):
    print(case.name, "on", torch.cuda.get_device_name())
    show("cold cache", [cold := case.with_cache()])
    recording, _ = case.build("list")
    building, compiled = case.build()
    print(f"  recording: {recording:.1f} s of CPU time; then {compiled.total()} jobs: {building:.1f} s,", end=" ")
    print(f"{building / cold['compile_cpu']:.2f}x the JIT's {cold['compile_cpu']:.1f} s")
    ours, theirs = size(case.root / "dist"), size(case.root / "cache")
    print(f"  size: {ours:,} B, {ours / theirs:.1%} of the cache's {theirs:,} B")
    show("recorded with no GPU", [case.served()])
    case.with_cache(*KBAKE, "record", "-o", "gpu.jsonl", "--")
    case.build()
    warm, served = zip(*[(case.with_cache(), case.served()) for _ in range(repeats)], strict=True)
    print(f"  ratio: {1 / show('warm cache', warm) * show('with recorded winners', served):.2f}x")


def edit(case, library, name, old, new):
    """A copy of the library beside the program hides the installed one."""
    (case.folder / "gpu.jsonl").unlink()
    shutil.copytree(Path(importlib.util.find_spec(library).origin).parent, case.folder / library)
    path = case.folder / library / name
    text = path.read_text()
    assert old in text
    for label, changed in (("a comment", f"# A comment.\n{text}"), ("an edit", text.replace(old, new, 1))):
        path.write_text(changed)
        print(f"  {label} compiles:", dict(case.build()[1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for name in arguments.programs:
        with tempfile.TemporaryDirectory() as root:
            compare(case := Case(name, Path(root)), arguments.repeats)
            if name in EDITS:
                edit(case, *EDITS[name])


if __name__ == "__main__":
    main()
