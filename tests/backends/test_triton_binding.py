"""A Triton job is what the JIT would compile for the same values."""

import json
import os
import random
import subprocess
import sys

import pytest

import kbake
import needs
from harness import Project

# The JIT binds a call's arguments and compiles it. Only its driver and its tensors are made up.
JIT = """
import hashlib, json, sys, types
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import MockTensor
triton.runtime.driver.set_active(types.SimpleNamespace(
    get_current_target=lambda: eval(sys.argv[1]), get_current_device=lambda: 0, get_current_stream=lambda _: 0))
import kernels
for name, arguments in json.load(sys.stdin).items():
    compiled = getattr(kernels, name).warmup(grid=(1,), **eval(f"dict({arguments})"))
    print(hashlib.sha256(compiled.kernel).hexdigest())
"""
TOP = """\
import triton
import triton.language as tl

@triton.constexpr_function
def mark(value):
    return int.from_bytes(repr(value).encode()) % 2147483647
"""
# As solver.yaml spells a value, and as Python does.
CONSTANTS = [
    *(("true", "True"), ("false", "False"), ("1", "1"), ("0", "0"), ("-7", "-7"), ("'64'", "'64'")),
    *(("relu", "'relu'"), ("0.5", "0.5"), ("None", "None"), ("tl.float16", "tl.float16")),
]
SCALARS = [("i32:16", "32"), ("i32", "7"), ("i64", "2**40 + 1"), ("fp32", "0.5"), ("u1", "True")]


@pytest.fixture
def project(tmp_path):
    needs.module("triton")
    return Project(tmp_path / "project", {"arch": "sm_80", "clang": "/nowhere"})


def random_kernel(chance, name):
    """The function, its solver, and the same values as a call's arguments."""
    pointer = chance.choice(["x", "x: tl.const", "x: tl.pointer_type(tl.float16)"])
    scalar_type, scalar = chance.choice(SCALARS)
    annotation = chance.choice(["", ": tl.int64", ": tl.uint32", ": int"] if scalar_type[:3] == "i32" else [""])
    plain = chance.choice(["", "do_not_specialize=['n']", "do_not_specialize_on_alignment=['x', 'n']"])
    (spelt_a, a), (spelt_b, b), (_, c) = (chance.choice(CONSTANTS) for _ in range(3))
    warps = chance.choice([1, 2, 8])
    function = (
        f"@triton.jit({plain})\n"
        f"def {name}(out, {pointer}, n{annotation}, A: tl.constexpr, B: tl.constexpr, num_warps: tl.constexpr,\n"
        f"        PAIR: tl.constexpr, WHOLE: tl.constexpr, C: tl.constexpr = {c}, extra={chance.choice([None, 1])}):\n"
        "    i = tl.arange(0, 1024)\n"
        "    tl.store(out + i, tl.load(x + i, i < n) + n * n)\n"
        "    tl.store(out + 2000, mark((A, B, C, PAIR, WHOLE, num_warps, extra)))\n"
    )
    warps_as = chance.choice([(f", num_warps: {warps}", ""), ("", f"num_warps={warps}")])
    solver = (
        f"problem: {{a: [{spelt_a}], m: [5]}}\nparams: {{b: [{spelt_b}]}}\ndefault: {{b: {spelt_b}}}\nkernels:\n"
        f"- source: ../kernels.py\n  entry: {name}\n  options: [{warps_as[1]}]\n"
        f"  signature: {{out: '*fp32:16', x: '*fp16:16', n: '{scalar_type}'}}\n"
        f"  defines: {{A: '${{a}}', B: '${{b}}', PAIR: '(${{m}}, ${{m > 3}})'{warps_as[0]}}}\n"
    )
    call = f"out=MockTensor(tl.float32), x=MockTensor(tl.float16), n={scalar}, A={a}, B={b}, num_warps={warps}"
    return function, solver, call + ", PAIR=(5, True), WHOLE=False"


def test_random_kernels_and_values_give_the_jits_object(project, tmp_path):
    chance = random.Random(int(os.environ.get("KBAKE_TEST_SEED", 1)))
    kernels = {f"k{number:02}": random_kernel(chance, f"k{number:02}") for number in range(24)}
    project.replace("SConstruct", 'license="MIT"', "defines={'WHOLE': False}")
    project.write("kernels/kernels.py", "\n".join([TOP, *(function for function, _, _ in kernels.values())]))
    for name, (_, solver, _) in kernels.items():
        project.solver(name, solver)
    project.build()
    by_jit = subprocess.run(
        [sys.executable, "-c", JIT, 'GPUTarget("cuda", 80, 32)'],
        input=json.dumps({name: call for name, (_, _, call) in kernels.items()}),
        env=os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "cache"), "TRITON_DISABLE_LINE_INFO": "1"},
        cwd=project.root / "kernels",
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    library = project.open()
    for (name, kernel), expected in zip(kernels.items(), by_jit.stdout.split(), strict=True):
        a = kernel[1].partition("[")[2].partition("]")[0]
        problem = {"a": {"true": True, "false": False, "1": 1, "0": 0, "-7": -7}.get(a, a.strip("'")), "m": 5}
        assert library.select(name, problem=problem).kernels[0].sha256 == expected, kernel


@pytest.mark.parametrize(
    ("decorators", "parameter", "defines", "words"),
    [
        ("@triton.heuristics({'n': lambda _: 2})\n@triton.jit", "n: tl.constexpr = 1", "", "@triton.heuristics"),
        ("@triton.jit", "n: tl.int64", "n: 1", "declares n as i64"),
        ("@triton.jit(do_not_specialize=['n'])", "n", "n: 1", "do_not_specialize"),
        ("@triton.jit", "n=5", "", "give it a type in `signature`"),
    ],
)
def test_a_value_that_a_call_would_not_compile_in_is_refused(project, decorators, parameter, defines, words):
    solver = f"kernels: [{{source: k.py, entry: k, signature: {{out: '*i32'}}, defines: {{{defines}}}}}]"
    source = f"{TOP}\n{decorators}\ndef k(out, {parameter}):\n    tl.store(out, n)\n"
    project.solver("k", solver, k_py=source).scons().refused(words)


OTHERS = """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@triton.jit
def twice(x):
    return 2 * x

@triton.jit(do_not_specialize=["plain"])
def apply(pair, plain, FIRST: tl.constexpr, SECOND: tl.constexpr):
    i = tl.arange(0, 256) * pair[1][1]
    tl.store(plain + i, SECOND(FIRST(tl.load(pair[0] + i, i < pair[1][0]))))

@gluon.jit
def bump(x, WAVE: gl.constexpr):
    i = gl.arange(0, 256, layout=gl.BlockedLayout([1], [WAVE], [4], [0]))
    gl.store(x + i, gl.load(x + i) + 1)
"""
APPLY = """\
kernels:
  - source: ../kernels.py
    entry: apply
    signature: {pair: ["*fp32:16:2GiB", [i32, 1]], plain: "*fp32:2GiB"}
    defines: {FIRST: "@twice", SECOND: tl.sigmoid}
    args: {pair: [x, [7, 1]]}
    grid: [1]
arguments: [x, plain]
"""
BUMP = """\
kernels: [{source: ../kernels.py, entry: bump, signature: {x: "*fp32:16:2GiB"}, defines: {WAVE: "${arch.wave_size}"}}]
"""


@pytest.mark.parametrize(("arch", "target"), [("sm_80", ("cuda", 80, 32)), ("gfx942", ("hip", "gfx942", 64))])
def test_tuples_functions_gluon_and_small_tensors_give_the_jits_object(project, tmp_path, arch, target):
    project.write("kernels/kernels.py", TOP + OTHERS)
    project.solver("apply", APPLY).solver("bump", BUMP).build(f"arch={arch}")
    tensor = "MockTensor(tl.float32)"
    calls = {
        "apply": f"pair=({tensor}, (7, 1)), plain={tensor}, FIRST=kernels.twice, SECOND=tl.sigmoid",
        "bump": f"x={tensor}, WAVE={target[2]}",
    }
    by_jit = subprocess.check_output(
        [sys.executable, "-c", JIT, f"GPUTarget{target}"],
        input=json.dumps(calls),
        env=os.environ | {"TRITON_CACHE_DIR": str(tmp_path / "cache"), "TRITON_DISABLE_LINE_INFO": "1"},
        cwd=project.root / "kernels",
        text=True,
    )
    solutions = [project.open().select(name) for name in calls]
    assert [each.kernels[0].sha256 for each in solutions] == by_jit.split()
    assert [arg.max_bytes for arg in solutions[0].kernels[0].args[:3]] == [(2**31 - 1) * (arch == "gfx942"), 0, 0]
    with pytest.raises(kbake.KbakeError, match="pair_1_1 is 2, and was compiled in as 1"):
        solutions[0].launch(x=0, plain=0, pair_1_1=2)
    if arch == "gfx942":
        large = type("Large", (), {"__cuda_array_interface__": {"data": (16, 0), "shape": [2**29], "typestr": "<f4"}})
        with pytest.raises(kbake.KbakeError, match="x spans 2,147,483,648 bytes, and the kernel was compiled for"):
            solutions[0].launch(x=large(), plain=0)


def test_all_that_a_declaration_lacks_is_reported_together(project):
    source = f"{TOP}\n@triton.jit\ndef k(x, n, stride, A: tl.constexpr, B: tl.constexpr):\n    tl.store(x, A(n))\n"
    project.solver("k", "kernels: [{source: k.py, entry: k, signature: {x: '*i32', m: i32}}]", k_py=source)
    project.scons().refused("`signature` has 'm'", "parameters n, stride of k are not", "parameters A, B of k are not")
    project.replace("kernels/k/solver.yaml", "m: i32}", "n: i32, stride: i32}, defines: {A: mark, B: 1}")
    project.scons().refused("put @ before its name")


def test_the_newest_processors_and_a_module_that_asks_for_its_device(project):
    needs.module("torch")
    top = "import torch\nDEVICE = triton.runtime.driver.active.get_active_torch_device()\n"
    source = f"{TOP}{top}@triton.jit\ndef k(x):\n    tl.store(x, 1)\n"
    project.solver("k", "kernels: [{source: k.py, entry: k, signature: {x: '*i32'}}]", k_py=source)
    project.build("arch=gfx1170,gfx1250-strict")
    assert project.open().select("k", arch="gfx1250-strict:xnack+").arch == "gfx1250-strict"
