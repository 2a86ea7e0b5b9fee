"""Launches from PyTorch and CuPy on a real NVIDIA GPU. Without one these skip, in CI too."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import guides
import kbake
import needs
import special_kernels
from harness import REPOSITORY, Project, environment
from nvidia_tools import compiler, gpu_arch

numpy = needs.numpy()

pytestmark = pytest.mark.filterwarnings("default")  # the frameworks' own warnings are no concern here

SPLIT = {"tile_m": 32, "tile_n": 32, "split_k": 8}
SHARED = """
extern "C" __global__ void ends(int *out, int last) {
  __shared__ volatile int fixed[8000];
  extern __shared__ volatile int dynamic[];
  fixed[last % 8000] = 1;
  dynamic[last] = last;
  *out = fixed[last % 8000] + dynamic[last];
}
"""
SHARED_SOLVER = """\
problem: {n: int}
arguments: [out]
kernels: [{source: k.cu, args: [out, n - 1], grid: [1], block: [1], shared_bytes: 4 * n}]
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The library's GEMM as "gemm", and the Triton examples as "matmul" and "attention"."""
    project = Project(tmp_path_factory.mktemp("gpu"), {"arch": gpu_arch(), "nvcc": compiler("nvrtc")})
    for source, name in [
        *(("kernels/gemm", "gemm"), ("kernels/include", "include")),
        *(("examples/triton/kernels/gemm", "matmul"), ("examples/triton/kernels/attention", "attention")),
    ]:
        shutil.copytree(REPOSITORY / source, project.root / "kernels" / name)
    special_kernels.declare(project)
    project.solver("shared", SHARED_SOLVER, k_cu=SHARED).build("configs=all")
    return project


@pytest.fixture
def kernels(built):
    return built.open()


@pytest.fixture
def torch(built):
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(built):
    return pytest.importorskip("cupy")


@pytest.fixture(params=["torch", "cupy"])
def transfer(request):
    """Functions that copy a NumPy array to the GPU, and back."""
    module = request.getfixturevalue(request.param)
    if request.param == "cupy":
        return module.asarray, module.asnumpy
    return lambda array: module.from_numpy(array).cuda(), lambda tensor: tensor.cpu().numpy()


def random(*shape, seed=0):
    return numpy.random.default_rng([seed, *shape]).standard_normal(shape)


def assert_near(found, expected, share):
    assert abs(found - expected).max() <= share * abs(expected).max()


@pytest.mark.parametrize(
    ("solver", "dtype"), [("gemm", "f16"), ("gemm", "f32"), ("matmul", "fp16"), ("matmul", "fp32")]
)
def test_every_config_of_both_gemms_is_right(kernels, transfer, solver, dtype):
    to_gpu, to_host = transfer
    element = numpy.dtype(f"float{dtype[-2:]}")
    for m, n, k in [(1, 1, 1), (33, 65, 129), (127, 48, 1040), (64, 48, 33), (64, 33, 48)]:
        a, b = random(m, k).astype(element), random(k, n, seed=1).astype(element)
        solutions = kernels.candidates(solver, device=0, problem={"dtype": dtype, "m": m, "n": n, "k": k})
        assert len(solutions) >= 9
        for solution in solutions:
            solution.launch(a=to_gpu(a), b=to_gpu(b), c=(c := to_gpu(numpy.full((m, n), numpy.nan, element))))
            assert_near(to_host(c), a.astype(float) @ b, 2e-3 if "16" in dtype else 1e-4)


@pytest.mark.parametrize(("head_dim", "causal"), [(64, False), (128, True)])
def test_every_config_of_the_attention_is_right(kernels, transfer, head_dim, causal):
    to_gpu, to_host = transfer
    q, k, v = (random(3, 333, head_dim, seed=seed).astype(numpy.float16) for seed in range(3))
    shares = numpy.exp(q.astype(float) @ k.transpose(0, 2, 1) * 0.1) * (numpy.tri(333) if causal else 1)
    inputs = {"q": to_gpu(q), "k": to_gpu(k), "v": to_gpu(v), "scale": 0.1}
    problem = {"head_dim": head_dim, "causal": causal, "heads": 3, "length": 333}
    for solution in kernels.candidates("attention", device=0, problem=problem):
        solution.launch(**inputs, out=(out := to_gpu(q * numpy.nan)))
        assert_near(to_host(out), shares / shares.sum(2, keepdims=True) @ v, 2e-3)


def split_gemm(kernels):
    """A solution of two kernels and a workspace. With matrices of ones times x, each result is 4096 * x."""
    return kernels.select("gemm", device=0, problem={"dtype": "f32", "m": 256, "n": 256, "k": 4096}, config=SPLIT)


def tensors(torch):
    shapes = {"a": (256, 4096), "b": (4096, 256), "c": (256, 256)}
    made = {name: torch.ones(shape, device="cuda") for name, shape in shapes.items()}
    torch.cuda.synchronize()
    return made


@pytest.mark.parametrize("as_addresses", [False, True])
def test_the_default_is_pytorchs_current_stream(kernels, torch, as_addresses):
    given = tensors(torch)
    split_gemm(kernels).launch(**given)  # loading a module may wait for the device
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        given["a"].fill_(2)
        split_gemm(kernels).launch(**{name: t.data_ptr() if as_addresses else t for name, t in given.items()})
        assert (given["c"] == 8192).all()


def test_a_stream_of_torch_accelerator_can_be_given(kernels, torch):
    given = tensors(torch)
    split_gemm(kernels).launch(**given)
    with torch.Stream() as stream:
        torch.cuda._sleep(200_000_000)
        given["a"].fill_(2)
    split_gemm(kernels).launch(**given, stream=stream)
    stream.synchronize()
    assert (given["c"] == 8192).all()


def test_threads_on_their_own_streams_do_not_share_a_workspace(kernels, torch):
    work = [(tensors(torch), torch.cuda.Stream(), torch.zeros(100, 256, 256, device="cuda")) for _ in range(4)]
    for number, (given, _, _) in enumerate(work):
        given["a"].fill_(number)
    torch.cuda.synchronize()

    def launch(given, stream, results):
        for c in results:
            split_gemm(kernels).launch(**given | {"c": c}, stream=stream)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(launch, *zip(*work, strict=True)))
    torch.cuda.synchronize()
    assert [results.unique().tolist() for _, _, results in work] == [[4096 * number] for number in range(4)]


CAPTURE = """
import gc, kbake, sys, torch
from concurrent.futures import ThreadPoolExecutor
a, b, c, d = (torch.ones(256, 256, device="cuda") for _ in range(4))
graph, other = torch.cuda.CUDAGraph(), torch.cuda.Stream()
problem, config = {"dtype": "f32", "m": 256, "n": 256, "k": 256}, {"tile_m": 32, "tile_n": 32, "split_k": 8}
with torch.cuda.graph(graph), kbake.open("dist") as kernels:
    solution = kernels.select("gemm", device=a.device, problem=problem, config=config)
    solution.launch(a=a, b=b, c=c)
    ThreadPoolExecutor().submit(solution.launch, a=b, b=b, c=d, stream=other).result()
del kernels, solution
gc.collect()
torch.cuda.synchronize()
print(d.unique().tolist(), c.unique().tolist())
for factor in (2, 3):
    a.fill_(factor)
    graph.replay()
    print(c.unique().tolist())
"""


def test_the_very_first_launch_can_be_captured_while_another_thread_launches(built, torch):
    printed = subprocess.check_output([sys.executable, "-c", CAPTURE], cwd=built.root, env=environment(), text=True)
    assert printed.splitlines() == ["[256.0] [1.0]", "[512.0]", "[768.0]"]


def test_cupys_current_stream_can_be_captured(kernels, cupy):
    a, b, c = (cupy.ones(shape, "f4") for shape in ((256, 4096), (4096, 256), (256, 256)))
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        split_gemm(kernels).launch(a=a, b=b, c=c)
        graph = stream.end_capture()
        assert (c == 1).all()
        for factor in (2, 3):
            a.fill(factor)
            graph.launch()
            assert (c == 4096 * factor).all()


def test_other_libraries_arrays_come_through_the_array_interface(kernels, cupy):
    cuda = pytest.importorskip("numba.cuda")
    stream = cuda.stream()
    a, b = (cuda.to_device(numpy.ones(shape, "f4"), stream=stream) for shape in ((256, 4096), (4096, 256)))
    split_gemm(kernels).launch(a=a, b=b, c=(c := cupy.zeros((256, 256), "f4")))
    assert (c == 4096).all()


def test_shared_memory_that_passes_48_kib_only_with_its_static_part(kernels, torch):
    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    for n in (1000, 6000, 16000, 6000):
        kernels.select("shared", device="cuda", problem={"n": n}).launch(out=out)
        assert out.item() == n


def test_wrong_arrays_are_refused(kernels, torch, cupy):
    a, c = torch.ones(65, 64, device="cuda", dtype=torch.float16), torch.zeros(64, 64, device="cuda").half()
    solution = kernels.select("matmul", device=cupy.cuda.Device(), problem={"dtype": "fp16", "m": 64, "n": 64, "k": 64})
    for b, words in [
        (a.cpu(), "b is in the host's memory"),
        (a.T, "b is not contiguous"),
        (cupy.ones((64, 64)).T, "b is not contiguous"),
        (a.to_sparse(), "b is not contiguous"),
        (a.float(), "b has elements of f32"),
        (a.view(-1)[1:], "needs a multiple of 16"),
    ]:
        with pytest.raises(kbake.KbakeError, match=words):
            solution.launch(a=a, b=b, c=c)
    assert not c.any()
    solution.launch(a=torch.nn.Parameter(a), b=a, c=c)
    assert (c == 64).all()


class OnlyDlpack:
    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDlpack], ids=["as it is", "DLPack"])
def test_a_structure_with_a_strided_array(kernels, transfer, wrap):
    to_gpu, to_host = transfer
    x, out = to_gpu(numpy.arange(10, dtype="f4")), to_gpu(numpy.zeros(5, "f4"))
    kernels.select("by_job", device=0, problem={"n": 5, "stride": 2}).launch(x=wrap(x[1::2]), out=wrap(out), alpha=0.5)
    assert to_host(out).tolist() == [-3, -1, 1, 3, 5]


def test_a_cooperative_kernel_waits_for_its_whole_grid(kernels, torch):
    solution, out = kernels.select("total", device=0), torch.zeros(1, dtype=torch.int32, device="cuda")
    solution.launch(out=out)
    assert out.item() == sum(range(solution.num_cu))


@pytest.mark.parametrize(("size", "together"), [(2, False), (4, True), (16, False)])
def test_blocks_are_in_the_cluster_that_the_launch_states(kernels, torch, size, together):
    out = torch.zeros(32, dtype=torch.int32, device="cuda")
    kernels.select("ranks", device=0, problem={"blocks": 32, "size": size, "together": together}).launch(out=out)
    assert out.tolist() == [100 * size + block % size for block in range(32)]


@pytest.mark.parametrize("rows", [128, 4096])
def test_a_tensor_descriptor_in_scratch_memory_with_one_block_a_program_and_with_two(kernels, torch, rows):
    x = torch.randn(rows, 64, device="cuda")
    kernels.select("tiles", device=0, problem={"rows": rows}).launch(x=x, out=(out := x * 0), shape=x.shape)
    assert torch.equal(out, 2 * x)


def test_the_manuals_operator_under_torch_compile(built, torch, monkeypatch):
    monkeypatch.chdir(built.root)
    (block,) = (each.text for each in guides.blocks("docs/launching.md") if "custom_op" in each.text)
    exec(block, names := {})
    a, b = (torch.randint(-2, 3, shape, device="cuda").half() for shape in ((64, 32), (32, 48)))
    assert torch.equal(torch.compile(lambda a, b: 2 * names["matmul"](a, b), fullgraph=True)(a, b), 2 * (a @ b))
