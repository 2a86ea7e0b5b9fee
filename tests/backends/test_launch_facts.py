"""What objects say of their arguments, block and LDS, against the C layout of the source's own signature."""

import ctypes

import pytest

from harness import cli
from nvidia_tools import for_nvidia


class Pair(ctypes.Structure):
    _fields_ = (("a", ctypes.c_double), ("b", ctypes.c_char))


def layout(*types):
    class Arguments(ctypes.Structure):
        _fields_ = tuple((f"a{n}", each) for n, each in enumerate(types))

    fields = [getattr(Arguments, name) for name, _ in Arguments._fields_]
    return [{"offset": field.offset, "size": field.size} for field in fields]


MIXED = layout(ctypes.c_char, ctypes.c_void_p, ctypes.c_short, Pair, ctypes.c_int)


def entries(project, arch):
    found = cli("list", project.archive(arch), "--json").json[0]["objects"][0]["entries"]
    for entry in found.values():
        entry["args"] = [{"offset": each["offset"], "size": each["size"]} for each in entry["args"]]
    return found


def test_an_amd_object_gives_its_explicit_arguments_and_its_block(project):
    source = """
        typedef struct { double a; char b; } Pair;
        kernel __attribute__((reqd_work_group_size(32, 2, 1)))
        void mixed(char c, global int *out, short s, Pair p, int i) {
            *out = c + s + p.b + i + *(constant int *)__builtin_amdgcn_implicitarg_ptr();
        }
    """
    project.solver("s", "kernels: [{source: k.cl}]", k_cl=source).build()
    mixed = entries(project, "gfx90a")["mixed"]
    assert (mixed["args"], mixed["block"], mixed["max_threads"]) == (MIXED, [32, 2, 1], 64)
    assert mixed["kernarg_bytes"] > 44  # the hidden arguments follow
    assert project.open().select("s").kernels[0].block == (32, 2, 1)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_120"])
def test_a_cubin_gives_its_arguments_its_block_and_only_its_own_lds(project, arch):
    source = """
        struct Pair { double a; char b; };
        struct Large { int values[5000]; };
        extern "C" __global__ void __launch_bounds__(192) mixed(char c, int *out, short s, Pair p, int i) {
            __shared__ volatile int tile[64];
            tile[threadIdx.x] = c + s + p.b;
            *out = tile[i];
        }
        extern "C" __global__ void dynamic(int *out) { extern __shared__ int big[]; *out = big[*out]; }
        extern "C" __global__ void large(int *out, Large large) { *out = large.values[4999]; }
    """
    for_nvidia(project).solver("s", "kernels: [{source: k.cu}]", k_cu=source).build(f"arch={arch}")
    found = entries(project, arch)
    assert {name: (each["lds_bytes"], each["max_threads"], each["kernarg_bytes"]) for name, each in found.items()} == {
        "mixed": (256, 192, 44),
        "dynamic": (0, 1024, 8),
        "large": (0, 1024, 20008),
    }
    assert (found["mixed"]["args"], found["large"]["args"]) == (MIXED, layout(ctypes.c_void_p, ctypes.c_int * 5000))
    assert cli("verify", project.archive(arch)).status == 0
