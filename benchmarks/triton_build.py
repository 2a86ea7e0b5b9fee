"""Builds many configs of the example's Triton GEMM with kbake, and with one Python loop over `triton.compile`.

    python benchmarks/triton_build.py [--arch gfx942] [--repeats 3]

It compares CPU time, children included, checks that both made the same objects, and then adds a comment to the source.
"""

import argparse
import hashlib
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from itertools import product
from pathlib import Path
from statistics import median

from kbake.archive.reader import Archive
from trees import REPOSITORY, environment

PARAMS = {"bm": [32, 64, 128], "bn": [32, 64, 128], "bk": [16, 32, 64], "warps": [4, 8], "stages": [1, 2]}
SIGNATURE = {"a": "*fp16:16", "b": "*fp16:16", "c": "*fp16:16", "m": "i32", "n": "i32:16", "k": "i32:16"}
SOLVER = {
    "params": PARAMS,
    "default": {name: values[0] for name, values in PARAMS.items()},
    "kernels": [
        {
            "source": "gemm.py",
            "entry": "gemm",
            "signature": SIGNATURE,
            "defines": {"BM": "${bm}", "BN": "${bn}", "BK": "${bk}"},
            "options": ["num_warps=${warps}", "num_stages=${stages}"],
        }
    ],
}
CONFIGS = list(product(*PARAMS.values()))
LOOP = """\
import hashlib, json, sys
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from gemm import gemm

arch, declared, configs = json.loads(sys.argv[1])
if arch.startswith("sm_"):
    target = GPUTarget("cuda", int(arch[3:].rstrip("a")), 32)
else:
    target = GPUTarget("hip", arch, 32 if arch.startswith("gfx1") else 64)
attrs = {(n,): [["tt.divisibility", 16]] for n, text in enumerate(declared.values()) if ":" in text}
for bm, bn, bk, warps, stages in configs:
    constants = {"BM": bm, "BN": bn, "BK": bk, "BAND": 8}
    signature = {name: text.partition(":")[0] for name, text in declared.items()}
    signature |= dict.fromkeys(constants, "constexpr")
    source = ASTSource(gemm, signature, constants, attrs)
    compiled = triton.compile(source, target=target, options={"num_warps": warps, "num_stages": stages})
    print(hashlib.sha256(compiled.kernel).hexdigest())
"""


def cpu_seconds(argv, folder, **variables):
    """Also what the command printed. kbake waits for each worker, so their time is counted."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.check_output(argv, cwd=folder, env=environment() | variables, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, printed


def build(root, arch, compiled):
    jobs = len(os.sched_getaffinity(0))
    seconds, _ = cpu_seconds([sys.executable, "-m", "SCons", "-Q", f"-j{jobs}", f"arch={arch}", "configs=all"], root)
    assert json.loads((root / "build/report.json").read_bytes())["compiled"] == compiled
    return seconds


def measure(root, arch):
    folder = root / "kernels/gemm"
    folder.mkdir(parents=True)
    shutil.copy(REPOSITORY / "examples/triton/SConstruct", root)
    shutil.copy(REPOSITORY / "examples/triton/kernels/gemm/gemm.py", folder)
    (folder / "solver.yaml").write_text(json.dumps(SOLVER))
    command = [sys.executable, "-B", "-c", LOOP, json.dumps([arch, SIGNATURE, CONFIGS])]
    loop, hashes = cpu_seconds(command, folder, TRITON_CACHE_DIR=str(root / "cache"), TRITON_DISABLE_LINE_INFO="1")
    cold = build(root, arch, len(CONFIGS))
    with closing(Archive(str(next(root.glob("dist/*.kbake"))))) as archive:
        assert {hashlib.sha256(code).hexdigest() for _, code in archive.objects()} == set(hashes.split())
    idle = build(root, arch, 0)
    (folder / "gemm.py").write_text("# A comment, which moves every line.\n" + (folder / "gemm.py").read_text())
    return loop, cold, idle, build(root, arch, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arch", default="gfx942")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        runs = [measure(Path(work, str(number)), options.arch) for number in range(options.repeats)]
    loop, cold, idle, comment = map(median, zip(*runs, strict=True))
    print(
        f"{len(CONFIGS)} configs for {options.arch}, CPU time, median of {options.repeats}; the objects are identical"
    )
    print(f"  cold     kbake {cold:.1f} s; loop {loop:.1f} s ({cold / loop:.2f}x)")
    print(f"  idle     kbake {idle:.2f} s")
    print(f"  comment  kbake {comment:.2f} s, and nothing compiled")


if __name__ == "__main__":
    main()
