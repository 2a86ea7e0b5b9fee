"""Structures, cooperative launches, clusters, scratch memory and odd arrays, with the stand-in for NVIDIA's driver."""

import ctypes
import json
import random
import sys
from types import SimpleNamespace

import pytest

import guides
import kbake
import needs
import special_kernels
from harness import Project, cli, hip
from installing import run
from kbake.backends.scanning.functions import waits_for_grid
from kbake.launch import cuda, devices
from nvidia_tools import for_nvidia
from stand_in_cuda import StandInCuda

numpy = needs.numpy()
POINTER, X, OUT = ctypes.c_uint64, 0x7F00_0000_1000, 0x7F00_0000_2000


def structure(*types):
    return type("Structure", (ctypes.Structure,), {"_fields_": [(f"m{n}", each) for n, each in enumerate(types)]})


INNER = structure(ctypes.c_short, POINTER)
JOB = structure(ctypes.c_bool, INNER, POINTER, ctypes.c_int, ctypes.c_int, ctypes.c_float)
PARAMETERS = {
    "by_job": [ctypes.c_byte, JOB],
    "total": [POINTER] * 2,
    "ranks": [POINTER],
    "tiles": [POINTER, POINTER, ctypes.c_int, ctypes.c_int, POINTER, POINTER],
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    needs.module("triton")
    project = special_kernels.declare(for_nvidia(Project(tmp_path_factory.mktemp("special")), "nvcc"))
    project.build()
    return project


@pytest.fixture
def driver(monkeypatch):
    stand_in = StandInCuda(PARAMETERS)
    monkeypatch.setattr(cuda, "CDLL", lambda name: stand_in)
    monkeypatch.setattr(devices, "_drivers", {})
    monkeypatch.setattr(devices, "_devices", {})
    for name in ("torch", "cupy"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    return stand_in


@pytest.fixture
def select(built, driver):
    with built.open() as library:
        yield lambda solver, **problem: library.select(solver, device=0, problem=problem)


def test_a_structure_has_the_bytes_that_c_gives_it(select, driver, built):
    for alpha in (0.5, 4):
        select("by_job", n=5, stride=2).launch(x=X, out=OUT, alpha=alpha)
        assert driver.events[-1].values == [3, bytes(JOB(True, INNER(-7, OUT), X, 5, 2, alpha))]
    with pytest.raises(kbake.NotApplicable, match="takes 'n', which is 2147483648"):
        select("by_job", n=2**31, stride=1)
    assert cli("verify", built.root / "dist").status == 0


def test_random_structures_are_laid_out_as_the_compiler_does(project):
    """The kernel's source asserts each offset that selection gave for its own structure."""
    chance, spelt = random.Random(1), {"u8": "unsigned char", "i16": "short", "i32": "int", "u64": "unsigned long"}

    def members(depth, path):
        items, texts, leaves = [], [], []
        for n in range(chance.randint(1, 4)):
            if depth and chance.random() < 0.4:
                inner, text, more = members(depth - 1, f"{path}m{n}.")
            else:
                inner, text, more = {(kind := chance.choice(list(spelt))): n}, spelt[kind], [f"{path}m{n}"]
            items.append(inner), texts.append(f"{text} m{n};"), leaves.extend(more)
        return {"struct": items}, f"struct {{ {' '.join(texts)} }}", leaves

    made = [members(3, "") for _ in range(30)]
    top = "".join(f"typedef {text} S{n};\n" for n, (_, text, _) in enumerate(made))
    source = f'{top}extern "C" __attribute__((global)) void k({", ".join(f"S{n}" for n in range(30))}) {{}}\n'
    project.solver(
        "k", json.dumps({"kernels": [{"source": "k.hip", "args": [each[0] for each in made]}]}), k_hip=source
    )
    project.build()
    for n, (_, _, leaves) in enumerate(made):
        args = [arg for arg in project.open().select("k").kernels[0].args if arg.parameter == n]
        for leaf, arg in zip(leaves, args, strict=True):
            offset = arg.offset - args[0].offset
            project.append("kernels/k/k.hip", f"static_assert(__builtin_offsetof(S{n}, {leaf}) == {offset});\n")
    project.build()


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("[struct: [i32: 1]]", "argument 1 is a structure of 4 bytes, and the kernel takes 8"),
        ("[struct: [i33: 1]]", "unknown key 'i33'; use one of pointer"),
        ("[struct: [f64: 1]]", "cannot give a member of the type float"),
        ("[struct: [i32: 1, i32: 1]]", "is a structure of numbers, and the kernel takes a pointer"),
        ("[struct: [pointer: 0]], cluster: [2]", "only NVIDIA's GPUs from sm_90 on take one at launch"),
    ],
)
def test_a_launch_that_cannot_be_right_fails_the_build(project, args, words):
    project.solver("k", f"kernels: [{{source: k.hip, args: {args}}}]", k_hip=hip("k")).scons().refused(words)


def test_only_the_kernel_that_waits_for_its_grid_is_launched_cooperatively(select, driver):
    select("total").launch(out=OUT)
    assert driver.events[-3] == "cooperative" and driver.events[-2].grid == (132, 1, 1)
    driver.events.clear()
    select("ranks", blocks=8, size=1, together=False).launch(out=OUT)
    assert [each.name for each in driver.events] == ["ranks"]


def test_a_cluster_is_stated_at_launch(select, driver):
    for together in (False, True):
        select("ranks", blocks=8, size=4, together=together).launch(out=OUT, stream=9)
        *attributes, launched = driver.events[-2 - together :]
        assert attributes == [("cluster", 4, 1, 1), *["cooperative"] * together]
        assert (launched.grid, launched.stream, launched.values) == ((8, 1, 1), 9, [OUT])
    with pytest.raises(kbake.NotApplicable, match="no multiple of its cluster of 3x1x1"):
        select("ranks", blocks=8, size=3, together=False)
    with pytest.raises(kbake.NoKernel, match="allows 1 to 16 blocks"):
        select("ranks", blocks=32, size=32, together=False)


@pytest.mark.parametrize(("rows", "blocks"), [(128, 2), (1024, 32)])
def test_tritons_scratch_memory_follows_the_workspace(select, driver, rows, blocks):
    solution = select("tiles", rows=rows)
    assert solution.workspace_bytes == 256 + 128 * blocks
    solution.launch(x=X, out=OUT, shape=(rows, 64))
    (_, address, size, _) = next(each for each in driver.events if each[0] == "allocate")
    launched = driver.events[-2]
    assert (size, launched.grid) == (solution.workspace_bytes, (blocks, 1, 1))
    assert launched.values == [X, OUT, rows, 64, address + 256, 0]
    solution.launch(x=X, out=OUT, shape_0=rows, shape_1=64, workspace=1 << 20)
    assert driver.events[-1].values[4] == (1 << 20) + 256
    with pytest.raises(kbake.KbakeError, match="shape_1 is 65, and was compiled to divide by 16"):
        solution.launch(x=X, out=OUT, shape=(rows, 65))


class OnlyDlpack:
    """NumPy's own capsule, from an array that says it is on the GPU."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.array.__dlpack__()


def test_a_strided_array_and_one_with_only_dlpack(select, driver):
    launch, whole = select("by_job", n=4, stride=2).launch, numpy.zeros(9, "f4")
    launch(x=(x := OnlyDlpack(whole[1::2])), out=OUT, alpha=1)
    assert driver.events[-1].values[1] == bytes(JOB(True, INNER(-7, OUT), whole.ctypes.data + 4, 4, 2, 1))
    assert (set(x.streams[:-1]), x.streams[-1]) == ({-1}, 1)
    interface = {"data": (X, False), "shape": (4,), "strides": (8,), "typestr": "<f4"}
    launch(x=(strided := SimpleNamespace(__cuda_array_interface__=interface)), out=OUT, alpha=1)
    for given, words in [
        ({"out": x}, "out is not contiguous; .* list it in `strided`"),
        ({"out": strided}, "out is not contiguous"),
        ({"x": OnlyDlpack(numpy.zeros(8, "f2")[::2])}, "x has elements of f16, and the kernel takes f32"),
        ({"x": whole}, "is in the host's memory"),
    ]:
        with pytest.raises(kbake.KbakeError, match=words):
            launch(**{"x": X, "out": OUT, "alpha": 1} | given)


COMPILED = """
import types
launched = []
solution = types.SimpleNamespace(launch=lambda a, b, c: launched.append(c.copy_(a @ b).data_ptr()))
kernels = types.SimpleNamespace(select=lambda name, device, problem: solution)
a, b = torch.ones(2, 3).half(), torch.ones(3, 4).half()
assert torch.compile(lambda a, b: 2 * matmul(a, b), fullgraph=True, backend="aot_eager")(a, b).tolist() == [[6] * 4] * 2
assert len(launched) == 1
"""


def test_the_manuals_operator_compiles_into_a_whole_graph(built):
    """tests/launch/test_on_a_gpu.py runs it with a real launch."""
    needs.module("torch")
    (block,) = (each.text for each in guides.blocks("docs/launching.md") if "custom_op" in each.text)
    assert run(sys.executable, "-c", block + COMPILED, cwd=built.root).status == 0


WAITING = """
#define GRID_SYNC() cg::this_grid().sync()
__global__ void by_macro() { GRID_SYNC(); }
struct Op { __device__ void run() { cg::this_grid().sync(); } };
__global__ void by_member() { Op().run(); }
template <class G> __device__ void wait(G& group) { group.sync(); }
__global__ void by_template() { auto g = cg::this_grid(); wait(g); }
__global__ void switched_off() {
#if 0
  cg::this_grid().sync();
#endif
}
__device__ void reduce(cg::grid_group g) { g.sync(); }
__device__ void reduce(cg::thread_block g) { g.sync(); }
__global__ void overloaded() { reduce(cg::this_thread_block()); }
__global__ void counts(int *x) { auto block = cg::this_thread_block(); *x = cg::this_grid().size(); block.sync(); }
"""


def test_a_wait_for_the_grid_is_found_behind_macros_members_and_templates():
    waiting = ["by_macro", "by_member", "by_template", "_Z8by_macrov", "${entry}"]
    entries = [*waiting, "switched_off", "overloaded", "counts"]
    assert [entry for entry in entries if waits_for_grid(WAITING, entry)] == waiting


def test_a_boolean_member_is_0_or_1_and_an_explicit_instance_leaves_other_templates_alone(project):
    kernel = "__attribute__((global)) void"
    source = f"struct S {{ int n; bool on; }};\ntemplate <class T> {kernel} k(T s) {{}}\n// caf\xe9\n"
    source += f"template <class T> {kernel} other(T *x) {{}}\ntemplate {kernel} other<int>(int *);\n"
    solver = "problem: {n: int}\nkernels: [{source: k.hip, entry: k<S>, args: [struct: [i32: n, bool: n % 4]]}]"
    project.solver("k", solver, k_hip=source.encode("latin-1")).build()
    for n, values in ((2, [2, 1]), (4, [4, 0])):
        assert [arg.value for arg in project.open().select("k", problem={"n": n}).kernels[0].args] == values
