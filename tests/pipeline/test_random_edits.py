"""After any history of edits, the archives equal a clean build's.

KBAKE_TEST_STEPS and KBAKE_TEST_SEED choose a longer or another history.
"""

import os
import random
import shutil

import needs
from harness import assembly, hip, opencl

STEPS = int(os.environ.get("KBAKE_TEST_STEPS", 25))
SEED = int(os.environ.get("KBAKE_TEST_SEED", 1))


def declaration(default=1, option="-O1", extra="", workspace=0):
    return (
        f"problem: {{n: int}}\nparams: {{factor: [1, 2, 3], split: [1, 2]}}\ndefault: {{factor: {default}, split: 1}}\n"
        f"workspace: {workspace} * split\nkernels:\n- {{source: k.hip, include: [../first, ../include], "
        f"options: [-w, --embed-dir=../first, --embed-dir=../include, {option}], "
        f"defines: {{FACTOR: '${{factor}}'{extra}}}}}\n"
        "- {source: ../include/shared.cl, when: split > 1}\n"
    )


def rows(*lines):
    return "\n".join(["arch,num_cu,n,factor,split", *lines, ""])


def profile(counts, more=""):
    return f"num_cu: {counts}\nwave_size: 64\nlds_bytes: 65536\n{more}"


INCLUDES = (
    '#include "g.h"\n#include "a.h"\n#if __has_include("maybe.h")\n#include "maybe.h"\n#else\n#define M 0\n#endif\n'
)

TESTED = "\n#define HAS(h) __has_include(<h>)\n#if HAS(extra.h)\n+ 9\n#endif\n"
ONCE = '\n#include "once.h"\n#include "twin.h"\n'
SIDES = '\n#if FACTOR == 1\n#include "left/body.h"\n#else\n#include "right/body.h"\n#endif\n'
VALUES = [
    *("FACTOR + A + M", "FACTOR * A + M", "A + __builtin_LINE()", f"FACTOR{ONCE}", f"A{SIDES}", f"A{TESTED}"),
    *('FACTOR; asm volatile(".include \\"s" ".inc\\"")', "FACTOR + (0,\n#embed <data>\n)", "FACTOR + G"),
]
# What a generator and a Triton source both take from a module, an optional file and a listing.
LEARNT = """\
import glob, os
from table import VALUE
optional = "../include/optional.txt"
X = VALUE + 100 * len(glob.glob("../include/parts/*")) + (int(open(optional).read()) if os.path.exists(optional) else 0)
"""
TRITON = """\
import triton
import triton.language as tl
X = tl.constexpr(X)
@triton.jit
def t(x, FLAG: tl.constexpr):
    tl.store(x, X + (1000 if FLAG is True else 0))
"""


class Link(str):
    """A symbolic link with this target."""


# Each file's possible contents, the first to start with. None means that it is absent.
FILES = {
    "kernels/k/solver.yaml": [
        *(declaration(), declaration(default=2), declaration(option="-g"), declaration(workspace=8)),
        *(declaration(extra=", UNUSED: 1"), declaration(extra=", CU: '${num_cu}'")),
        *(declaration(option=option) for option in ("--debug", "-save-temps", "-frecord-command-line", "'@flags'")),
        declaration(extra=", EVEN: '${n % 2 == 0}'"),
    ],
    "kernels/k/k.hip": [
        hip("k", value, top + INCLUDES)
        for value in VALUES
        for top in ("", "// a comment\n", "#if FACTOR == 3\n#define out other\n#endif\n")
    ],
    "kernels/include/a.h": ['#include "b.h"\n#define A B\n', '/* x */\n#include "b.h"\n#define A B\n', "#define A 5\n"],
    "kernels/include/b.h": ["#define B 1\n", "#define B 2\n", "#define B 1\n#define C 1\n", "#error broken\n"],
    "kernels/first/a.h": [None, None, "#define A 7\n"],
    "kernels/k/a.h": [None, None, "#define A 8\n"],
    "kernels/include/maybe.h": [None, "#define M 1\n", "#define M 2\n"],
    "kernels/include/extra.h": [None, ""],
    "kernels/include/once.h": ["#pragma once\n+ 1\n", "#pragma once\n+ 2\n"],
    "kernels/include/twin.h": [Link("once.h"), "#pragma once\n+ 1\n"],
    "kernels/k/left/body.h": ['#include "side.h"\n'],
    "kernels/k/right/body.h": [Link("../left/body.h"), '#include "side.h"\n'],
    "kernels/k/left/side.h": ["+ 1\n", "+ 2\n"],
    "kernels/k/right/side.h": ["+ 3\n", Link("../left/side.h")],
    "kernels/k/flags": ["-O1", "-O2", "-g"],
    "kernels/first/data": [None, "x"],
    "kernels/include/data": ["a", "b"],
    "generated.in": ["#define G 1\n", "#define G 2\n"],
    "kernels/include/shared.cl": [
        *(opencl("shared", "1"), opencl("shared", "2"), opencl("shared", "1", "// x")),
        *(blank + "kernel void shared(global struct { int a; } *x) { x->a = 1; }" for blank in ("", "\n")),
    ],
    "kernels/also/solver.yaml": ["kernels: [{source: ../include/shared.cl}]", None],
    "kernels/s/solver.yaml": [f"kernels: [{{source: s.s, include: ../include, defines: {{X: {x}}}}}]" for x in "12"],
    "kernels/s/s.s": [assembly("s", '.include "s.inc"'), assembly("s", 's_nop 7\n.include "s.inc"')],
    "kernels/include/s.inc": ["s_nop 1\n", "s_nop 2\n"],
    "kernels/s/s.inc": [None, "s_nop 3\n"],
    "kernels/g/solver.yaml": [
        f"kernels: [{{source: g.cl, generator: {{command: [{command}]}}}}]"
        for command in ("python3, write.py", "python3, -m, write", "sh, -c, 'python3 write.py'")
    ],
    "kernels/g/write.py": [f"{top}{LEARNT}print({opencl('g', 'X')!r}.replace('X', str(X)))\n" for top in ("", "# x\n")],
    "kernels/t/solver.yaml": [
        f"kernels: [{{source: t.py, entry: t, signature: {{x: '*i32'}}, defines: {{FLAG: {flag}}}, include: ../g}}]"
        for flag in ("true", "1")
    ],
    "kernels/t/t.py": [top + LEARNT + TRITON for top in ("", "# x\n")],
    "kernels/t/table.py": [None, None, "VALUE = 4\n"],
    "kernels/g/table.py": ["VALUE = 1\n", "VALUE = 2\n", "VALUE = 1  # x\n"],
    "kernels/g/table/__init__.py": [None, None, "VALUE = 3\n"],
    "kernels/include/optional.txt": [None, "10", "20"],
    "kernels/include/parts/one": [None, ""],
    "kernels/k/tuning/one.csv": [
        *(None, rows(), rows("gfx90a,104,8,2,1"), rows("gfx90a,104,8,2,2"), rows("gfx90a,104,8,9,1")),
        rows("gfx90a,,,3,1", "gfx90a,64,8,1,2"),
    ],
    "kernels/k/tuning/two.csv": [None, rows("gfx942,,9,3,2"), rows("gfx90a,110,9,1,2")],
    "arch_profiles/gfx90a.yaml": [None, profile([104]), profile([104, 120], "tuning_from: gfx942")],
    "arch_profiles/gfx942.yaml": [None, profile([304], "tuning_from: gfx90a")],
}  # fmt: skip
VARIABLES = {
    "arch": ["gfx90a", "gfx90a", "gfx942", "gfx90a:xnack-"],
    "configs": ["tuned", "tuned", "defaults"],
    "num_cu": ["", "", "64"],
    "exclude": ["", "", "s"],
    "version": ["1", "2"],
    "cache_mode": ["read-write", "read-write", "read-only"],
    "code_object_version": ["", "", "6"],
}


def test_random_edits_give_what_a_clean_build_gives(project, tmp_path):
    needs.module("triton")
    chance = random.Random(SEED)

    def put(name, content):
        (project.root / name).unlink(missing_ok=True)
        if isinstance(content, Link):
            project.link(name, content)
        elif content is not None:
            project.write(name, content)

    project.replace("SConstruct", 'license="MIT"', "include=['build/made']")
    project.append("SConstruct", "env.Command('build/made/g.h', 'generated.in', Copy('$TARGET', '$SOURCE'))\n")
    for name, contents in FILES.items():
        put(name, contents[0])
    history, successes = [], 0
    for step in range(STEPS):
        name = chance.choice([*FILES, *VARIABLES, "damage", *["kernels/k/k.hip", "kernels/k/solver.yaml"] * 2])
        if is_moved := chance.random() < 0.2:  # to a new checkout, which has only the cache; the old one may stay
            old, project = project, project.copy(tmp_path / f"{'deep/' * (step % 2)}checkout{step}")
            shutil.rmtree(old.root if chance.random() < 0.5 else old.root / "build", ignore_errors=True)
        if name in FILES:
            put(name, choice := chance.choice(FILES[name]))
        elif name in VARIABLES:
            project.variables[name] = choice = chance.choice(VARIABLES[name])
        else:
            # SCons trusts what its own builders have made, so that is not damaged.
            kept = sorted(path for path in project.root.glob("[bd]*/**/*") if path.is_file() and path.name != "g.h")
            kept += sorted(tmp_path.glob("cache/*/*"))
            for path in (choice := chance.sample(kept, len(kept) // 4)):
                path.write_bytes(path.read_bytes()[:-1])
        history.append((name, choice, is_moved))
        excluded = [project.variables.get("exclude"), project.variables.get("code_object_version") and "t"]
        only_version_5 = f"exclude={','.join(filter(None, excluded))}"
        clean = project.copy(tmp_path / "clean")
        with clean.start(only_version_5) as reference:
            run = project.scons(only_version_5, f"cache={tmp_path}/cache" if step % 10 else "cache=")
            reference.communicate()
        assert run.status == reference.returncode, (history[-5:], run.output)
        assert "Traceback" not in run.output
        for path in clean.root.glob("dist/*"):
            assert path.read_bytes() == (project.root / "dist" / path.name).read_bytes(), history[-5:]
        shutil.rmtree(clean.root)
        successes += run.status == 0
        if run.status:  # so that most steps get as far as an archive
            for name in ("kernels/include/b.h", "kernels/k/tuning/one.csv"):
                put(name, FILES[name][0])
    assert successes > STEPS * 0.8
