"""Limits of the grid, of clusters and of tensor memory, with real compilers."""

import pytest

import kbake
import needs
from harness import cli, hip
from nvidia_tools import for_nvidia

GRID = "problem: {x: int, y: int, z: int}\nkernels: [{source: k.hip, block: [1], grid: [x, y, z]}]"
PRODUCT = """\
import triton
import triton.language as tl

@triton.jit
def k(a, b, c):
    m, n, i = tl.arange(0, 512)[:, None], tl.arange(0, 256)[None, :], tl.arange(0, 16)
    product = tl.dot(tl.load(a + m * 16 + i[None, :]), tl.load(b + i[:, None] * 256 + n))
    tl.store(c + m, tl.sum(product, 1)[:, None])
"""


def assert_largest(project, arch, largest):
    library, problem = project.open(), dict(zip("xyz", largest, strict=True))
    assert library.select("s", arch=arch, problem=problem).kernels[0].grid == largest
    for name in problem:
        with pytest.raises(kbake.NotApplicable, match="has a grid of"):
            library.select("s", arch=arch, problem=problem | {name: problem[name] + 1})


def test_amds_grid(project):
    project.solver("s", GRID, k_hip=hip("k")).build("arch=gfx1201,gfx1250")
    assert_largest(project, "gfx1201", (2**31 - 1, 65536, 65536))
    assert_largest(project, "gfx1250", (2**31 - 1, 65535, 65535))


def test_a_grid_that_the_object_states(project):
    project.solver(
        "s", GRID, k_hip=hip("k").replace("(global)", "(global, amdgpu_max_num_work_groups(8, 4, 2))")
    ).build()
    assert_largest(project, "gfx90a", (8, 4, 2))


@pytest.mark.parametrize("arch", ["sm_90", "gfx1250"])
def test_a_grid_must_divide_by_the_cluster(project, arch):
    solver = "problem: {n: int}\nparams: {size: [1, 4]}\ndefault: {size: 1}\n"
    solver += "kernels: [{source: k.hip, defines: {SIZE: '${size}'}, block: [64], grid: [n]}]"
    attribute = "__cluster_dims__(SIZE, 1, 1)" if arch == "sm_90" else "__attribute__((cluster_dims(SIZE, 1, 1)))"
    project.solver(
        "s", solver, k_hip=hip("k").replace("void", f"void {attribute}"), tuning__t_csv=f"arch,n,size\n{arch},,4\n"
    )
    project.variables["clang"] = needs.program("clang-22")
    (for_nvidia(project) if arch == "sm_90" else project).build(f"arch={arch}", "code_object_version=6")
    found = [project.open().select("s", problem={"n": n}).kernels[0].cluster[:1] for n in (8, 5)]
    assert (found[0], found[1] in ((), (1,)), cli("verify", project.root / "dist").status) == ((4,), True, 0)


def test_a_default_with_too_much_tensor_memory_fails_the_build(project):
    needs.module("triton")
    solver = (
        "kernels: [{source: k.py, entry: k, signature: {a: '*fp16', b: '*fp16', c: '*fp32'}, options: [num_warps=8]}]"
    )
    project.solver("s", solver, k_py=PRODUCT).scons("arch=sm_100a").refused("columns of tensor memory", "has 512")
