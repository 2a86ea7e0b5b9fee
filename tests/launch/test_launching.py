"""`select(device=)` and `launch` on a real archive, with stand_in_cuda.py in place of NVIDIA's driver."""

import copy
import ctypes
import os
import pickle
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest

import kbake
import needs
from harness import Project
from kbake.launch import cuda, devices
from kbake.launch.scalars import scalar_bytes
from kbake.model.kernel import KernelArgument
from nvidia_tools import for_nvidia
from rewriting import RELEASED
from stand_in_cuda import FIRST_CONTEXT, Launched, StandInCuda

numpy = needs.numpy()

SOURCE = """
extern "C" __global__ void first(float *x, float alpha, void *w, short count, int n) {}
extern "C" __global__ void second(void *w, float *y, double alpha, long cus) {}
"""
SOLVER = """\
problem: {n: int}
workspace: 4 * n
arguments: [x: "*f32", y, alpha: float, count: int]
kernels:
  - {source: k.cu, entry: first, args: [x, alpha, workspace, count, n], grid: [n, 2], block: [64], shared_bytes: n}
  - {source: k.cu, entry: second, when: n != 1, args: [workspace, y, alpha, -num_cu], grid: [1], block: [8, 4]}
"""
POINTER = ctypes.c_uint64
PARAMETERS = {
    "first": [POINTER, ctypes.c_float, POINTER, ctypes.c_short, ctypes.c_int],
    "second": [POINTER, POINTER, ctypes.c_double, ctypes.c_long],
}
X, Y = 0x7F00_0000_1000, 0x7F00_0000_2000
GIVEN = {"x": X, "y": Y, "alpha": 2, "count": -3}


class Interface:
    def __init__(self, address=X, shape=(4, 5), **more):
        self.__cuda_array_interface__ = {"data": (address, False), "shape": shape, "typestr": "<f4", **more}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = for_nvidia(Project(tmp_path_factory.mktemp("launch"))).solver("s", SOLVER, k_cu=SOURCE)
    project.build()
    return project


@pytest.fixture
def driver(monkeypatch):
    stand_in = StandInCuda(PARAMETERS, static_shared_bytes=20_000)
    monkeypatch.setattr(cuda, "CDLL", lambda name: stand_in)
    monkeypatch.setattr(devices, "_drivers", {})
    monkeypatch.setattr(devices, "_devices", {})
    for name in ("torch", "cupy"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    return stand_in


@pytest.fixture
def select(built, driver):
    with built.open() as library:
        yield lambda n=5, **options: library.select("s", problem={"n": n}, **options)


def launched(driver):
    return [each for each in driver.events if isinstance(each, Launched)]


def test_every_kernel_is_launched_in_order_with_a_workspace_that_follows_the_stream(select, driver):
    select(device=1).launch(**GIVEN, stream=77)
    workspace = driver.events[1][1]
    assert driver.events == [
        ("load", 1),
        ("allocate", workspace, 20, 77),
        Launched("first", 1, 77, (5, 2, 1), (64, 1, 1), 5, [X, 2.0, workspace, -3, 5]),
        Launched("second", 1, 77, (1, 1, 1), (8, 4, 1), 0, [workspace, Y, 2.0, -114]),
        ("free", workspace, 77),
    ]
    assert driver.contexts.stack == []


def test_a_given_workspace_is_used_and_no_work_means_no_launch(select, driver):
    select().launch(**GIVEN, workspace=Interface(0x5000))
    select(0).launch(**GIVEN | {"y": None})
    assert [each.values[:2] for each in driver.events[2:]] == [[0x5000, Y], [0, 0]]


def test_only_the_arguments_of_the_solutions_kernels_are_needed(select, driver):
    select(1).launch(x=ctypes.c_void_p(X), alpha=numpy.float16(0.5), count=numpy.uint8(200))
    select(1).launch(**GIVEN)
    assert [[each.values[n] for n in (0, 1, 3)] for each in launched(driver)] == [[X, 0.5, 200], [X, 2.0, -3]]


def test_threads_with_no_context_load_a_module_once_for_each_device_and_keep_their_own_values(built, select, driver):
    def work(number):
        for _ in range(50):
            select(device=number % 2).launch(x=number, y=number, alpha=number, count=number, stream=number)
        built.open().select("s", problem={"n": 9}, device=number % 2).launch(**GIVEN, stream=99)
        return driver.contexts.stack

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(2, 6))) == [[]] * 4
    finally:
        sys.setswitchinterval(0.005)
    assert sorted(each for each in driver.events if each[0] == "load") == [("load", 0), ("load", 1)]
    firsts = [each for each in launched(driver) if each.name == "first" and each.stream != 99]
    assert len(firsts) == 200
    assert all({each.values[n] for n in (0, 1, 3)} == {each.stream} for each in firsts)
    assert all(each.device == each.stream % 2 for each in firsts)


def test_static_and_dynamic_shared_memory_together_decide_the_opt_in(select, driver):
    for n in (100, 30_000, 200_000, 40_000, 200_000):
        select(n).launch(**GIVEN)
    assert len(launched(driver)) == 10


def test_the_device_is_the_selected_one_or_the_arrays_or_the_threads(select, driver):
    driver.owners[Y] = 1
    select().launch(**GIVEN | {"y": Interface(Y)})
    select().launch(**GIVEN)
    select(device=0).launch(**GIVEN)  # an address may be a peer's
    driver.contexts.stack.append(FIRST_CONTEXT + 1)
    select().launch(**GIVEN | {"y": 0})
    assert [each.device for each in launched(driver)[::2]] == [1, 1, 0, 1]
    assert (select(device="cuda").num_cu, select(device="cuda:0").num_cu) == (114, 132)
    assert select(device=SimpleNamespace(id=1), num_cu=50).num_cu == 50
    assert select(device=numpy.int64(0)) == select(arch="sm_90", num_cu=132)
    with pytest.raises(kbake.KbakeError, match="s: y is on GPU 1, and the launch is on GPU 0"):
        select(device=0).launch(**GIVEN | {"y": Interface(Y)})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": 2}, "numbered 0 to 1"),
        ({"device": -1}, "numbered 0 to 1"),
        ({"device": "cpu"}, "is not a GPU"),
        ({"device": True}, "is not a GPU"),
        ({"device": 0, "arch": "sm_90"}, "give one of them"),
    ],
)
def test_a_wrong_device_is_refused(select, options, words):
    select(device=1)
    with pytest.raises(kbake.KbakeError, match=words):
        select(**options)


def test_an_array_interfaces_stream_is_used_or_waited_for(select, driver):
    select().launch(**GIVEN | {"x": Interface(stream=5), "y": Interface(stream=1)})
    assert (driver.events[0], launched(driver)[-1].stream) == (("wait", 5, 0), 5)
    streams = [SimpleNamespace(cuda_stream=6), SimpleNamespace(ptr=7), SimpleNamespace(__cuda_stream__=lambda: (0, 8))]
    for stream in [*streams, SimpleNamespace(native_handle=9), ctypes.c_void_p(1 << 45)]:
        select().launch(**GIVEN | {"x": Interface(stream=5)}, stream=stream)
    assert [each.stream for each in launched(driver)[2::2]] == [6, 7, 8, 9, 1 << 45]
    assert [each[0] for each in driver.events].count("wait") == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"y": ...}, "the argument 'y' is missing; give all of x, y, alpha, count"),
        ({"alpah": 1}, "no argument 'alpah'; did you mean 'alpha'"),
        ({"y": numpy.zeros(4)}, "y .* is in the host's memory"),
        ({"y": [1.0]}, "is in the host's memory"),
        ({"y": 1.5}, "y is 1.5; give an array on the GPU"),
        ({"y": -8}, "no address"),
        ({"y": Interface(strides=(4, 16))}, "y is not contiguous"),
        ({"y": Interface(address="here")}, "faulty __cuda_array_interface__"),
        ({"count": 65536}, "count is 65536, and its 2 bytes hold -32768 to 65535"),
        ({"count": 1.0}, "give an integer"),
        ({"alpha": 1e39}, "too large for a float of 4 bytes"),
        ({"alpha": "1"}, "give a real number"),
        ({"workspace": Interface(shape=(4,))}, "workspace has 16 bytes, and 20 are needed"),
        ({"workspace": numpy.zeros(99)}, "workspace .* is in the host's memory"),
        ({"workspace": 0}, "workspace has 0 bytes"),
        ({"stream": "default"}, "is not a stream"),
    ],
)
def test_a_wrong_argument_is_refused_before_anything_is_loaded_or_launched(select, driver, change, words):
    with pytest.raises(kbake.KbakeError, match=words):
        select().launch(**{name: value for name, value in (GIVEN | change).items() if value is not ...})
    assert driver.events == []


def test_an_array_of_other_elements_is_refused_unless_no_type_is_stated(select, driver):
    with pytest.raises(kbake.KbakeError, match="s: x has elements of f16, and the kernel takes f32"):
        select().launch(**GIVEN | {"x": Interface(typestr="<f2")})
    assert launched(driver) == []
    select().launch(**GIVEN | {"x": Interface(), "y": Interface(typestr="<f2")})
    assert len(launched(driver)) == 2


def test_a_pointer_must_keep_the_promise_that_was_compiled_in(select, driver):
    (kernel,) = select(1).kernels
    kernel = replace(kernel, args=(kernel.args[0]._replace(divisor=16), *kernel.args[1:]))
    with pytest.raises(kbake.KbakeError, match="x starts at 0x1002, and the kernel needs a multiple of 16"):
        replace(select(1), kernels=(kernel,)).launch(**GIVEN | {"x": 0x1002})


def test_a_solution_without_args_says_what_to_declare():
    with pytest.raises(kbake.KbakeError, match="kernel 1 cannot be launched without `args`"):
        kbake.open(RELEASED).select("scale", problem={"n": 1}).launch(out=X)


def test_a_launched_solution_is_still_plain_data(select, driver):
    select(device=0)
    (solution := select(device=0)).launch(**GIVEN)
    solution.config["changed"] = 1
    assert set(vars(solution)) == set(asdict(solution))
    (loaded := pickle.loads(pickle.dumps(select(device=0)))).launch(**GIVEN)
    assert (loaded.config, loaded.device, len(launched(driver))) == ({}, 0, 4)


def test_a_copy_of_a_subclass_keeps_its_class():
    class Own(kbake.Solution):
        pass

    own = Own(**vars(kbake.open(RELEASED).select("scale", problem={"n": 1})))
    assert type(copy.copy(own)) is Own and copy.copy(own) == own


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_selects_and_is_told_why_it_cannot_launch(select, driver):
    select(device=0).launch(**GIVEN)
    with devices.open_device("nvidia", 0)._lock:  # as if another thread were loading a module
        if not (child := os.fork()):
            try:
                select(6, device=0).launch(**GIVEN)
            except kbake.KbakeError as error:
                os._exit(0 if "was forked" in str(error) else 1)
            finally:
                os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_numbers_become_the_bytes_that_numpy_makes_of_them():
    def encoded(value, type, size):
        return scalar_bytes(value, KernelArgument("v", "caller", type, 0, size, 1, None))

    for number in [*numpy.random.default_rng(0).standard_normal(200, numpy.float32) * 100, numpy.float32("inf")]:
        for size in (2, 4, 8):
            assert encoded(number, "float", size) == number.astype(f"<f{size}").tobytes()
        # A bfloat16 has eight significant bits.
        fraction, exponent = numpy.frexp(number)
        rounded = numpy.ldexp(numpy.rint(fraction * 256) / 256, exponent)
        assert encoded(number, "bfloat", 2) == struct.pack("<f", rounded)[2:]
    assert encoded((ctypes.c_short * 3)(1, 2, 3), "bytes", 6) == b"\1\0\2\0\3\0"
    for value, type, size in [(2**31, "signed", 4), (-1, "unsigned", 8), (3.4e38, "bfloat", 2), (b"1", "bytes", 2)]:
        with pytest.raises(kbake.KbakeError):
            encoded(value, type, size)
