"""Generates one kernel library, with an SConstruct and Ninja files that run the same commands."""

import os
import shlex
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(REPOSITORY / "site_scons"))

from kbake.archive.reader import Archive  # noqa: E402

ARCH = "gfx90a"
AXES = {"half": [0, 1], "tile_m": [32, 64, 128], "tile_n": [32, 64, 128], "tile_k": [8, 16, 32]}
AXES |= {"unroll": [1, 2, 4], "lds_pad": [0, 1, 2, 4]}
GEMMS = [config for config in product(*AXES.values()) if config[1] * config[2] <= 8192]
PARAMS = ["variant", *AXES]

SCONSTRUCT = """\
import kbake

env = Environment(tools=[kbake.generate])
env.KernelPackage("bench", version="1")
"""
SOLVER = """\
applies: min(m, n, k) > 0
problem: {{m: int, n: int, k: int}}
params: {params}
valid: [tile_m * tile_n <= 8192]
default: {default}
kernels:
  - source: gemm.hip
    entry: gemm
    include: [../include]
    options: [-O3]
    defines: {defines}
    block: [256]
    grid: ["ceil_div(m, tile_m) * ceil_div(n, tile_n)"]
"""


class Tree:
    """Each job is one tuning row. Real objects differ by their config, a stand-in's by their `variant`."""

    def __init__(self, root: Path, jobs: int, solvers: int, clang: str, lld: str) -> None:
        self.root, self.clang, self.lld = root, clang, lld
        self.archive = root / f"dist/bench-1-{ARCH}.kbake"
        self.count = jobs
        shutil.rmtree(root, ignore_errors=True)
        shutil.copytree(REPOSITORY / "kernels/include", root / "kernels/include")
        (root / "SConstruct").write_text(SCONSTRUCT)
        share = jobs // solvers
        self.variants = {f"gemm{n:02}": list(range(n * share, (n + 1) * share)) for n in range(solvers)}
        for solver, variants in self.variants.items():
            folder = root / "kernels" / solver
            (folder / "tuning").mkdir(parents=True)
            shutil.copy(REPOSITORY / "kernels/gemm/gemm.hip", folder)
            defines = {name.upper(): f"${{{name}}}" for name in PARAMS}
            text = SOLVER.format(params={"variant": "int", **AXES}, default=_config(variants[0]), defines=defines)
            (folder / "solver.yaml").write_text(text)
            header = ",".join(["arch", "num_cu", "m", "n", "k", *PARAMS])
            (folder / "tuning/rows.csv").write_text(header + "\n" + "".join(map(_row, variants)))

    def add_row(self) -> None:
        solver = list(self.variants)[len(self.variants) // 2]
        self.variants[solver].append(self.count)
        with open(self.root / "kernels" / solver / "tuning/rows.csv", "a") as file:
            file.write(_row(self.count))
        self.count += 1

    def add_comment(self) -> None:
        """It moves no line, or ccache would miss."""
        header = self.root / "kernels/include/tile.h"
        header.write_text(f"/* edit {os.urandom(4).hex()} */ {header.read_text()}")

    def copy_sources(self, name: str) -> Path:
        """Brings a copy in the folder `name` up to date. It touches only the files that differ, as an edit would."""
        for source in [self.root / "SConstruct", *self.root.glob("kernels/**/*.*")]:
            copy = self.root / name / source.relative_to(self.root)
            if not (copy.exists() and copy.read_bytes() == source.read_bytes()):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)
        return self.root / name

    def write_ninja(self, name: str, launcher: str = "") -> None:
        """Takes the commands from kbake's archive. One edge a job, and tar with zstd at its default level."""
        first = next(iter(self.variants))
        index = Archive(str(self.archive)).index(first)
        compile_step, link_step = (command.argv for command in index.commands(index.jobs[0]))
        flags = shlex.join(compile_step[1 : compile_step.index("-I../include")])
        depfile = "-Xclang -dependency-file -Xclang $out.d -Xclang -MT -Xclang $out -Xclang -sys-header-deps"
        compiling = f"{launcher} {self.clang} {flags} -Ikernels/include $defines -O3 {depfile} -c -o $out.o $in"
        lines = [
            f"builddir = {name}",
            f"rule job\n  command = {compiling} && {self.lld} {shlex.join(link_step[1:-3])} $out.o -o $out",
            "  depfile = $out.d\n  deps = gcc",
            "rule pack\n  command = tar --zstd -cf $out -T $out.list\n  rspfile = $out.list",
            "  rspfile_content = $in_newline",
        ]
        objects = []
        for solver, variants in self.variants.items():
            for variant in variants:
                objects.append(f"{name}/{solver}/{variant}.co")
                defines = " ".join(f"-D{key.upper()}={value}" for key, value in _config(variant).items())
                lines.append(f"build {objects[-1]}: job kernels/{solver}/gemm.hip\n  defines = {defines}")
        lines.append(f"build {name}/all.tar.zst: pack {' '.join(objects)}\n")
        (self.root / f"{name}.ninja").write_text("\n".join(lines))


def environment() -> dict[str, str]:
    """This checkout's kbake, with its bytecode kept as an installed one's is."""
    return {**os.environ, "PYTHONPATH": str(REPOSITORY / "site_scons"), "PYTHONDONTWRITEBYTECODE": ""}


def stand_in(work: Path, real: Tree) -> tuple[str, str]:
    """A clang and an lld that hand out copies of a built tree's objects."""
    folder = work / "standin"
    folder.mkdir(exist_ok=True)
    for number, (_, code) in enumerate(Archive(str(real.archive)).objects()):
        (folder / f"{number}.co").write_bytes(code)
    defines = [f'-DOBJECTS="{folder}"', f"-DCOUNT={number + 1}", f'-DCLANG="{real.clang}"']
    subprocess.run(
        ["gcc", "-O2", "-static", *defines, Path(__file__).with_name("standin.c"), "-o", folder / "clang"], check=True
    )
    shutil.copy(folder / "clang", folder / "ld.lld")
    return f"{folder}/clang", f"{folder}/ld.lld"


def _config(variant: int) -> dict[str, int]:
    return dict(zip(PARAMS, (variant, *GEMMS[variant % len(GEMMS)]), strict=True))


def _row(variant: int) -> str:
    return ",".join(map(str, [ARCH, 104, 1 + variant, 64 + variant % 7, 256, *_config(variant).values()])) + "\n"
