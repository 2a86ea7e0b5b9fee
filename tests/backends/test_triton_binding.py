"""A Triton job is what the JIT would compile for the same values."""

import json
import os
import random
import subprocess
import sys

import pytest

import needs
from harness import Project

# The JIT binds a call's arguments and compiles it. Only its driver and its tensors are made up.
JIT = """
import hashlib, json, sys, types
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import MockTensor
triton.runtime.driver.set_active(types.SimpleNamespace(
    get_current_target=lambda: GPUTarget("cuda", 80, 32), get_current_device=lambda: 0, get_current_stream=lambda _: 0))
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
        [sys.executable, "-c", JIT],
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
