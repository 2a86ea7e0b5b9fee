"""`launch` refuses an array whose elements are not those that the kernel takes."""

import pytest

import needs
from harness import hip
from kbake.launch.arrays import element_fault
from kbake.model.elements import ELEMENT_BYTES

numpy = needs.numpy()
NUMPY = {
    **{f"{sign}{bits}": f"{word}{bits}" for sign, word in (("i", "int"), ("u", "uint")) for bits in (8, 16, 32, 64)},
    "bool": "bool",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
}
ONLY_TORCH = {
    "bf16": "bfloat16",
    "f8e4m3fn": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2fnuz": "float8_e5m2fnuz",
}


def accepted(dtype):
    return [element for element in ELEMENT_BYTES if not element_fault(dtype, element)]


def test_each_frameworks_type_is_exactly_one_element():
    needs.module("torch")
    import torch

    for element, name in (NUMPY | ONLY_TORCH).items():
        assert accepted(getattr(torch, name)) == [element]
    for element, name in NUMPY.items():
        assert accepted(numpy.dtype(name)) == accepted(numpy.dtype(name).str) == [element]
    assert accepted(torch.complex64) == accepted("<c8") == ["f32"]
    assert (accepted("<V2"), accepted(">f4"), accepted("|V12")) == (["bf16"], [], list(ELEMENT_BYTES))


def elements(project, **problem):
    return [arg.element for arg in project.open().select("s", problem=problem).kernels[0].args]


def test_opencl_tells_the_types_and_a_declaration_comes_first(project):
    source = "typedef float float4 __attribute__((ext_vector_type(4)));\ntypedef unsigned short ushort;\n"
    source += "kernel void k(global float4 *a, global ushort *b, global void *c, global unsigned *d) { *b = *d; }"
    solver = "problem: {dtype: [bf16, fp16]}\narguments: [a, b: '*${dtype}', c, d]\n"
    solver += "kernels: [{source: k.cl, args: [a, b, c, d]}]"
    project.solver("s", solver, k_cl=source).build()
    assert elements(project, dtype="bf16") == ["f32", "bf16", "", "u32"]
    assert elements(project, dtype="fp16")[1] == "f16"


def test_tritons_signature_tells_the_types(project):
    needs.module("triton")
    solver = "kernels: [{source: k.py, entry: k, signature: {a: '*fp16:16', b: '*kfp8e5', n: i32}}]"
    project.solver("s", solver, k_py="import triton\n@triton.jit\ndef k(a, b, n):\n    pass\n").build()
    assert elements(project)[:3] == ["f16", "f8e5m2", ""]


@pytest.mark.parametrize("stated", ["*half", "*${dtype}"])
def test_an_unknown_type_is_refused(project, stated):
    solver = f"problem: {{dtype: [f32, half]}}\narguments: [x: '{stated}']\nkernels: [{{source: k.hip, args: [x]}}]"
    project.solver("s", solver, k_hip=hip("k")).scons().refused("solver.yaml:2", "'half' is no type of element")
