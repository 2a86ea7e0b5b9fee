"""`kbake init` writes a project that builds at the first try."""

import shutil

import pytest
import yaml

import kbake
import needs
from harness import cli
from imported import tree
from nvidia_tools import compiler

CUDA = """
#define EXPORTED(name) extern "C" __global__ void name(float *x, int n) { x[n] = 1; }
EXPORTED(by_macro)
struct Pair { int a; float *b; };
typedef float real;
namespace ops {
// __global__ void in_a_comment(int *x) {}
template <typename T, int BLOCK = 128>
__global__ void __launch_bounds__(128) axpy(const T *__restrict__ in, T y[], T alpha, int n, int stride) {
  y[n] = alpha * in[stride] + BLOCK;
}
__global__ void twice(real *x, Pair pair, bool flag, real scale) { *x = pair.a * flag * scale; }
__global__ void twice(int *x) { *x *= 2; }
}
#if 0
__global__ void switched_off(int *x) {}
#endif
"""
TRITON = """
import triton
import triton.language as tl

def configs():
    return [triton.Config({"BLOCK": block, "EXACT": block < 100}, num_warps=n) for block, n in ((256, 8), (64, 2))]

@triton.jit
def read(source, offsets):
    return tl.load(source + offsets)

@triton.autotune(configs(), key=["n"])
@triton.heuristics({"HAS_BIAS": lambda given: given["bias"] is not None})
@triton.jit
def gather(x, rows, bias, workspace, n, m, stride_x, eps, BLOCK: tl.constexpr, EXACT: tl.constexpr,
           HAS_BIAS: tl.constexpr, MODE: tl.constexpr, KIND: tl.constexpr, SCALE: tl.constexpr = 2):
    i = tl.arange(0, BLOCK)
    start = x + tl.load(rows + tl.program_id(0)) * stride_x
    value = read(start, i) * SCALE + eps
    if HAS_BIAS:
        value += tl.load(bias + i)
    if MODE == "relu":
        value = tl.maximum(value, 0)
    tl.store(workspace + i, value.to(KIND), i < n * m)
"""


@pytest.fixture
def empty(project, monkeypatch):
    (project.root / "SConstruct").unlink()
    monkeypatch.chdir(project.root)
    project.variables = {}
    return project


def declared(project, solver):
    return yaml.safe_load((project.root / "kernels" / solver / "solver.yaml").read_text())


def test_a_cuda_file(empty):
    compiler("nvrtc")
    empty.write("src/ops.cu", CUDA)
    assert "scons arch=sm_80" in cli("init", "src/ops.cu").stdout
    empty.build("arch=sm_80")
    assert empty.open().solvers == ("axpy", "by_macro", "twice", "twice_2")
    axpy = declared(empty, "axpy")
    assert axpy["arguments"] == [{"in_": "*f32"}, {"y": "*f32"}, {"alpha": "float"}, {"stride": "int"}]
    assert (axpy["problem"], axpy["kernels"][0]["entry"]) == ({"n": "int"}, "ops::axpy<float, ${BLOCK}>")
    assert declared(empty, "twice")["arguments"] == [
        {"x": "*f32"},
        {"pair": "bytes"},
        {"flag": "unsigned"},
        {"scale": "float"},
    ]
    with pytest.raises(kbake.KbakeError, match="cannot be launched without `grid` and `block`"):
        empty.open().select("axpy", problem={"n": 1}).launch()

    empty.replace("kernels/axpy/solver.yaml", "# grid", "grid")
    before = tree(empty.root)
    assert cli("init", "src/ops.cu").stdout.count("kept") == 5 and tree(empty.root) == before
    empty.build("arch=sm_80")
    assert empty.open().select("axpy", problem={"n": 1000}).kernels[0].grid == (4,)


def test_hip_and_darktables_opencl(empty, monkeypatch):
    monkeypatch.setenv("HIP_DEVICE_LIB_PATH", str(needs.device_libs()))
    shutil.copytree(needs.folder("KBAKE_TEST_DARKTABLE", "darktable's kernels"), empty.root / "darktable")
    empty.write(
        "k.hip", "template <bool B> __attribute__((global)) void k(int *out, unsigned long n) { *out = B + n; }"
    )
    assert "note" not in cli("init", "darktable/bloom.cl", "k.hip").stdout
    empty.build("arch=gfx90a", f"device_libs={needs.device_libs()}")
    assert empty.open().solvers == ("bloom_hblur", "bloom_mix", "bloom_threshold", "bloom_vblur", "k")
    assert declared(empty, "bloom_hblur")["kernels"][0]["args"][-1] == 0


def test_a_triton_file_gets_the_params_of_its_autotuner(empty):
    needs.module("triton")
    empty.write("gather.py", TRITON)
    assert cli("init", "gather.py").status == 0
    assert empty.build("arch=sm_80", "configs=all").report["compiled"] == 2
    solver = declared(empty, "gather")
    assert (solver["problem"], solver["params"]["BLOCK"], solver["default"]["num_warps"]) == (
        {"n": "int"},
        [256, 64],
        2,
    )
    (kernel,) = solver["kernels"]
    assert " ".join(kernel["signature"].values()) == "*fp32 *i32 *fp32 *fp32 i32 i32 i32 fp32"
    assert list(kernel["defines"].values())[2:] == [False, "relu", "tl.float32"]
    assert empty.open().solvers == ("gather",)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("notes.txt", "x", "does not end in .hip"),
        ("host.hip", "int f() { return 1; }", "found no kernel"),
        ("a.cl", "", "empty"),
    ],
)
def test_a_file_without_kernels_is_refused_and_nothing_is_written(empty, name, text, words):
    empty.write(name, text)
    cli("init", name).refused(name, words)
    assert list(tree(empty.root)) == [name]


def test_a_build_names_the_sources_that_have_no_solver_and_a_missing_version(project):
    project.write("kernels/add.cu", "x"), project.write("mul.py", "x")
    project.scons().refused("no solver to build in kernels", "`kbake init kernels/add.cu mul.py`")
    project.replace("SConstruct", 'version="1.0", ', "")
    project.scons().refused("KernelPackage lacks version=")


def test_templates_with_defaults_and_a_second_file_with_the_same_name(empty):
    kernel = "__attribute__((global)) void"
    empty.write(
        "a.hip",
        f"template <typename T, typename U = T> {kernel} two(T *x, U v) {{ *x = v; }}\n"
        f"template <int M, int N = M> {kernel} sizes(float *x) {{ *x = N; }}\n"
        f"enum class Act {{ Relu }};\ntemplate <Act A> {kernel} k(float *x) {{ *x = 1; }}\n",
    )
    empty.write("b.hip", f"{kernel} k(int *x) {{ *x = 1; }}")
    assert [cli("init", name).status for name in ("a.hip", "b.hip")] == [0, 0]
    empty.build("arch=gfx90a")
    assert empty.open().solvers == ("k", "k_2", "sizes", "two")
    cli("init", "a.hip", "--arch", "sm_9").refused("sm_9")


def test_tritons_locks_tuples_tables_and_uneven_configs(empty):
    needs.module("triton")
    source = """
    import triton
    import triton.language as tl

    @triton.autotune([triton.Config({"B": 16, "waves_per_eu": 2}), triton.Config({"B": 32}, maxnreg=64)], key=[])
    @triton.jit
    def k(lock, table, shape, ACT: tl.constexpr, SUM: tl.constexpr, B: tl.constexpr):
        tl.atomic_cas(lock, 0, shape[1])
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, B), ACT(tl.zeros([B], SUM)))
    """
    empty.write("k.py", source)
    assert cli("init", "k.py", "--arch", "gfx942").status == 0
    assert empty.build("arch=gfx942", "configs=all").report["compiled"] == 2
    assert declared(empty, "k")["kernels"][0]["signature"] == {"lock": "*i32", "table": "*i64", "shape": ["i32"] * 2}
