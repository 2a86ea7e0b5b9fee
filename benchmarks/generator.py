"""Edits a generator so that one of its outputs changes, and times the rebuild with kbake and with Ninja.

    python benchmarks/generator.py [--configs 100] [--repeats 3] [--clang clang-22] [--lld ld.lld-22]

Both run the generator for every config again. Ninja then compiles all, unless its build file compares the outputs.
"""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from hip import JOBS, show, timed
from trees import ARCH, SCONSTRUCT, Archive

SOLVER = """\
params: {{terms: {values}}}
default: {{terms: 1}}
kernels:
  - source: series.cl
    generator: {{command: [{python}, write_series.py, "${{terms}}"]}}
"""
SCRIPT = """\
import sys

terms = int(sys.argv[1])
start = {start} if terms == 1 else 0
print(f"kernel void series(global float *x) {{{{ float sum = {{start}};")
for n in range(terms):
    print(f"  sum = sum * x[{{n}}] + {{n}};")
print("  *x = sum; }}")
"""
PRINTING = f"{shlex.quote(sys.executable)} write_series.py $terms"
PEERS = {
    "ninja": f"{PRINTING} > $out",
    "ninja+restat": f"{PRINTING} > $out.new && (cmp -s $out.new $out || mv $out.new $out)\n  restat = 1",
}


def write_ninja(folder: Path, name: str, archive: Archive, clang: str, lld: str, configs: int) -> None:
    """Takes the plain commands from kbake's archive."""
    index = archive.index("series")
    *_, compile_step, link_step = (command.argv for command in index.commands(index.jobs[0]))
    compiling = shlex.join([clang, *compile_step[1 : compile_step.index("-c")]])
    linking = shlex.join([lld, *link_step[1:-3]])
    lines = [
        f"builddir = {name}",
        f"rule print\n  command = {PEERS[name]}",
        f"rule job\n  command = {compiling} -c -o $out.o $in && {linking} $out.o -o $out",
    ]
    for terms in range(1, configs + 1):
        lines.append(f"build {name}/{terms}.cl: print | write_series.py\n  terms = {terms}")
        lines.append(f"build {name}/{terms}.co: job {name}/{terms}.cl")
    (folder / f"{name}.ninja").write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--configs", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("--lld", default="ld.lld-22")
    arguments = parser.parse_args()
    if missing := [name for name in (arguments.clang, arguments.lld, "ninja") if not shutil.which(name)]:
        sys.exit(f"install {', '.join(missing)}")
    tools = [f"clang={arguments.clang}", f"lld={arguments.lld}", "device_libs=none"]
    times = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="kbake-benchmark-") as work:
        (folder := (root := Path(work)) / "kernels/series").mkdir(parents=True)
        (root / "SConstruct").write_text(SCONSTRUCT)
        values = list(range(1, arguments.configs + 1))
        (folder / "solver.yaml").write_text(SOLVER.format(values=values, python=json.dumps(sys.executable)))
        for edit in range(arguments.repeats + 1):  # the first build is cold, and is not counted
            (folder / "write_series.py").write_text(SCRIPT.format(start=edit))
            times["kbake"].append(timed(root, sys.executable, "-m", "SCons", f"arch={ARCH}", "configs=all", *tools))
            assert json.loads((root / "build/report.json").read_bytes())["compiled"] == (1 if edit else len(values))
            archive = Archive(str(root / f"dist/bench-1-{ARCH}.kbake"))
            ours = {code for _, code in archive.objects()}
            for name in PEERS:
                write_ninja(folder, name, archive, arguments.clang, arguments.lld, len(values))
                times[name].append(timed(folder, "ninja", "-f", f"{name}.ninja"))
                if {path.read_bytes() for path in folder.glob(f"{name}/*.co")} != ours:
                    sys.exit(f"{name} made other objects than kbake")

    print(f"{len(values)} configs, -j{JOBS}, median of {arguments.repeats} edits; kbake compiled one job for each")
    show({name: runs[1:] for name, runs in times.items()})


if __name__ == "__main__":
    main()
