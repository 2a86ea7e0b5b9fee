"""Times `select` beside an earlier kbake: a repeated call, new problems in C, and `nearest` among many rows.

python benchmarks/selection.py CHECKOUT [SCons variables, such as clang=...]

Each kbake builds and reads its own archive of the same project, and all must give the same answers. The C
library reads the same archive as this checkout's Python. It is built here, which needs CMake and its libraries.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
SCONSTRUCT = 'import kbake\nEnvironment(tools=[kbake.generate]).KernelPackage("timed", version="1")\n'
KERNEL = 'extern "C" __attribute__((global)) void run(int *out) { *out = TILE; }\n'
SOLVER = """\
problem: {m: int, n: int, k: int}
params: {tile: [16, 32, 64, 128]}
default: {tile: 16}
nearest: {fields: [m, n, k]}
kernels: [{source: run.hip, defines: {TILE: "${tile}"}, block: [256], grid: ["ceil_div(m, tile)", "ceil_div(n, tile)"]}]
"""
# It prints the CPU seconds of the first call, the mean of those that follow, and their answers.
TIMER = """
import json, kbake, sys, time
solver, (first, *problems), repeats = json.load(sys.stdin)
select = kbake.open("dist").select
start = time.process_time()
select(solver, arch="gfx90a", num_cu=104, problem=first)
middle = time.process_time()
for _ in range(repeats):
    answers = [select(solver, arch="gfx90a", num_cu=104, problem=problem) for problem in problems]
mean = (time.process_time() - middle) / repeats / len(problems)
print(json.dumps([middle - start, mean, [(each.origin, each.config) for each in answers]]))
"""
NEW_PROBLEMS = 1000
C_ROUNDS = 200
"""The C library remembers no answers, so each round does the work of new problems again."""
SLOW_ROW_VISITS = 400_000
"""The earlier kbake measures every row in each call, so it gets only this many rows' worth of the problems."""


def python(checkout, folder, *arguments, stdin=None):
    environment = os.environ | {"PYTHONPATH": str(checkout / "site_scons")}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, input=stdin, stdout=subprocess.PIPE, check=True).stdout


@contextmanager
def built(checkout, files, variables):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"SConstruct": SCONSTRUCT, **files}.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        python(checkout, folder, "-m", "SCons", "-Q", "arch=gfx90a", *variables)
        yield folder


def in_python(checkout, folder, question):
    return json.loads(python(checkout, folder, "-c", TIMER, stdin=json.dumps(question).encode()))


def build_c_timer(folder):
    """With CMake's default options, and linked to the shared library."""
    timer, source = Path(folder, "timer"), REPOSITORY / "benchmarks/select.c"
    library = [f"-I{REPOSITORY}/runtime/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lkbake"]
    for command in (
        ["cmake", "-S", REPOSITORY / "runtime", "-B", folder],
        ["cmake", "--build", folder, "--target", "kbake"],
        ["cc", "-O2", source, "-o", timer, *library],
    ):
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return timer


def in_c(timer, folder, question):
    """The mean CPU seconds of a call, and the answers, each as its origin and its config's values."""
    solver, (_, *problems), _ = question
    lines = "".join(f"{each.get('dtype', '-')} {each['m']} {each['n']} {each['k']}\n" for each in problems)
    command = [timer, Path(folder, "dist"), solver, str(C_ROUNDS)]
    *answers, mean = subprocess.run(
        command, input=lines, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()
    return float(mean), answers


def compare(title, arguments, files, question, earlier_question, c_timer=None):
    earlier = arguments.earlier.resolve()
    with built(earlier, files, arguments.variables) as old, built(REPOSITORY, files, arguments.variables) as new:
        old_first, old_mean, old_answers = in_python(earlier, old, earlier_question)
        first, mean, answers = in_python(REPOSITORY, new, question)
        c_mean, c_answers = in_c(c_timer, new, question) if c_timer else (None, None)
    spelt = [" ".join(map(str, [origin, *config.values()])) for origin, config in answers]
    if answers[: len(old_answers)] != old_answers or c_answers not in (None, spelt):
        sys.exit(f"{title}: the answers differ")
    print(
        f"{title}: {mean * 1e6:,.1f} us against {old_mean * 1e6:,.1f} us, {mean / old_mean:.4f}x; "
        f"the first call {first * 1e3:,.1f} ms against {old_first * 1e3:,.1f} ms",
        flush=True,
    )
    if c_timer:
        print(f"    in C: {c_mean * 1e6:,.2f} us, {c_mean / old_mean:.2g}x", flush=True)


def measure_all(arguments, c_timer):
    paths = [path for name in ("gemm", "include") for path in (arguments.earlier / "kernels" / name).rglob("*.*")]
    gemm = {str(path.relative_to(arguments.earlier)): path.read_text() for path in paths if path.suffix != ".pyc"}
    question = ("gemm", [{"dtype": "f16", "m": 1024, "n": 1024, "k": 8192}] * 101, 100)
    compare("A repeated select of the library's GEMM", arguments, gemm, question, question)

    chance = random.Random(2)
    problems = [
        {"dtype": chance.choice(("f16", "f32")), **{name: chance.randint(1, 8192) for name in "mnk"}}
        for _ in range(5 * NEW_PROBLEMS + 1)
    ]
    question = ("gemm", problems, 1)
    compare("The GEMM for a new problem each time", arguments, gemm, question, question, c_timer)

    chance = random.Random(1)
    for count in arguments.rows:
        sizes = list(dict.fromkeys(tuple(chance.choices(range(1, 8193), k=3)) for _ in range(count + NEW_PROBLEMS + 1)))
        rows = "".join(f"gfx90a,{m},{n},{k},{chance.choice((16, 32, 64, 128))}\n" for m, n, k in sizes[:count])
        problems = [dict(zip("mnk", each, strict=True)) for each in sizes[count:]]
        texts = {"solver.yaml": SOLVER, "run.hip": KERNEL, "tuning/rows.csv": "arch,m,n,k,tile\n" + rows}
        files = {f"kernels/near/{name}": text for name, text in texts.items()}
        fewer = problems[: 1 + max(3, SLOW_ROW_VISITS // count)]
        compare(f"nearest among {count:,} rows", arguments, files, ("near", problems, 1), ("near", fewer, 1), c_timer)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("earlier", type=Path, help="a checkout of the kbake to compare with")
    parser.add_argument("variables", nargs="*", help="for SCons")
    parser.add_argument("--rows", type=int, nargs="*", default=[2000, 20_000, 200_000])
    with tempfile.TemporaryDirectory() as folder:
        measure_all(parser.parse_args(), build_c_timer(folder))


if __name__ == "__main__":
    main()
