"""What a build records of a Triton program, and when it records and compiles again."""

import shutil
import zipfile

import pytest

import needs
from harness import REPOSITORY, cli
from servers import Dask
from with_triton import LAUNCHES, PLAIN, PREAMBLE, TUNED, functions

CONSTANTS = """\
import enum
import typing


class Mode(enum.Enum):
    FAST = 1
    SLOW = 2


class Shape(typing.NamedTuple):
    rows: int
    columns: int


@triton.jit
def twice(x):
    return 2 * x


@triton.jit
def thrice(x):
    return 3 * x


@triton.constexpr_function
def number_of(value):
    return sum(map(ord, repr(value)))


@triton.jit
def constant(out, VALUE: tl.constexpr):
    tl.store(out, number_of(VALUE))


@triton.jit
def apply(pair, FUNCTION: tl.constexpr):
    tl.store(pair[0], FUNCTION(pair[1]))


for value in (True, 2, 2.5, "relu", tl.float32, (1, 2), (tl.int8, tl.int16), Shape(3, 4), Mode.FAST, Mode.SLOW, None):
    constant[1,](Tensor(), value)
for function in (twice, thrice):
    apply[1,]((Tensor(), 5), function)
"""
CANDIDATES = """\
@triton.autotune([triton.Config({"SIZE": size}, num_warps=8) for size in (16, 32, 512)], key=[])
@triton.jit
def square(x, SIZE: tl.constexpr):
    tl.static_assert(SIZE != 32, "not this one")
    rows, depth = tl.arange(0, 16), tl.arange(0, 16 * SIZE)
    a, b = tl.load(x + rows[:, None] + depth[None, :] * 99), tl.load(x + depth[:, None] + rows[None, :] * 77)
    tl.store(x + rows[:, None] * 16 + rows[None, :], tl.dot(a, b).to(tl.float16))


square[1,](Tensor("float16"))
"""


def test_both_vendors_get_the_jits_own_machine_code(each_triton):
    each_triton.program().variables["arch"] = "sm_90,gfx942"
    assert functions(each_triton.build()) == ["fill"] * 4 + ["mark"] * 2
    for arch in ("sm_90", "gfx942"):
        each_triton.assert_serves_as_the_jit(3, arch=arch)
    each_triton.assert_as_clean()
    for archive in (each_triton.root / "dist").iterdir():
        assert cli("verify", archive).status == 0


def test_constants_of_every_kind_keep_their_types_in_a_build_and_in_a_recording(each_triton):
    each_triton.program(CONSTANTS).build()
    jit = each_triton.on_gpu("record", "-o", "gpu.jsonl").seen
    assert jit["compiles"] == 13
    assert each_triton.served() == jit | {"compiles": 0}

    # Now only the recording knows of the launches.
    each_triton.program(
        CONSTANTS.replace("for value in", "for value in [True] if __import__('os').getenv('PYTHONHASHSEED') else")
    )
    each_triton.replace("kernels/train/solver.yaml", '"program"', '"recordings": ["gpu.jsonl"], "program"')
    assert "left out" not in (built := each_triton.build()).output
    assert built.compiled == []
    assert each_triton.served()["launches"] == jit["launches"]


def test_only_what_an_edit_concerns_is_run_and_compiled(train):
    train.program("from library import fill, mark\n" + LAUNCHES)
    train.write("kernels/train/library/__init__.py", "from library.filling import *\nfrom library.marking import *\n")
    train.write("kernels/train/library/filling.py", PREAMBLE + TUNED)
    train.write("kernels/train/library/marking.py", PREAMBLE + PLAIN)
    first = train.build()
    assert (first.report["programs"], first.report["compiled"]) == (1, 3)
    names = train.names()
    assert [name.split(".")[3].split("-")[:3] for name in names] == [
        ["library_marking_mark", "default", names[0].split("-")[2]],
        ["library_filling_fill", "default", "BLOCK_512_num_stages_3_num_warps_4"],
        ["library_filling_fill", "default", "BLOCK_64_num_stages_3_num_warps_1"],
    ]
    assert train.build().report["programs"] == 0

    train.replace("kernels/train/library/marking.py", "@triton.jit\ndef bias", "# A comment.\n@triton.jit\ndef bias")
    commented = train.build()
    assert (commented.report["programs"], commented.compiled) == (1, [])
    assert train.served()["compiles"] == 0

    shutil.copytree(train.root / "dist", train.root / "before")
    train.replace("kernels/train/library/marking.py", "7.0", "8.0")
    assert functions(train.build()) == ["library_marking_mark"]
    assert train.names() == names
    assert f"object {names[0]} (mark)" in cli("diff", train.root / "before", train.root / "dist").stdout
    train.assert_as_clean()


def test_each_cu_count_and_each_child_process_is_recorded(train):
    del train.variables["num_cu"]
    train.program(
        PLAIN
        + """
import multiprocessing, subprocess, sys


@triton.jit
def spread(out, COUNT: tl.constexpr):
    tl.store(out, COUNT)


def launch(count):
    spread[1,](Tensor(), count)


if sys.argv[1:]:
    launch(int(sys.argv[1]))
elif __name__ == "__main__":
    launch(triton.runtime.driver.active.utils.get_device_properties(0)["multiprocessor_count"])
    subprocess.run([sys.executable, __file__, "1000"], check=True)
    (child := multiprocessing.get_context("fork").Process(target=launch, args=[2000])).start()
    child.join()
"""
    )
    report = train.build().report
    counts = train.manifest("sm_90")["num_cu"]
    assert (report["programs"], report["compiled"]) == (len(counts), len(counts) + 2)


def test_a_candidate_that_cannot_compile_or_launch_is_passed_over_as_by_the_autotuner(train):
    train.program(CANDIDATES).variables["arch"] = "gfx942"
    train.build()
    assert train.manifest("gfx942")["solvers"]["train"]["triton_configs"] == {
        "train:square": {"default": ["SIZE=16, num_stages=3, num_warps=8"]}
    }
    served = train.served(arch="gfx942")
    assert (served["compiles"], served["timed"], len(served["launches"])) == (0, 1, 1)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("raise ValueError('no data' + ' set')", ["on sm_90 with 132 CUs exited with status 1", "no data set"]),
        ("print('nothing to do')", ["launches no Triton kernel", "nothing to do"]),
        ("@triton.jit\ndef bad(out):\n    tl.store(out, unknown)\n\n\nbad[1,](Tensor())", ["unknown is not defined"]),
    ],
)
def test_a_program_that_fails_is_one_error_with_its_last_words(train, body, words):
    failed = train.program(body).scons()
    assert failed.status
    assert [word for word in words if failed.stderr.count(word) != 1] == [], failed.stderr
    assert not list(train.root.glob("dist/*"))


def test_a_program_that_hangs_is_ended(train):
    train.write("kernels/train/hang.py", "import time\nprint('waiting for rank 1')\ntime.sleep(1000)\n")
    train.program(program=["python3", "hang.py"]).scons("timeout=8").refused("waiting for rank 1", "raise timeout=")


def test_a_question_without_an_answer_is_reported_although_the_program_swallows_it(train):
    question = "try:\n    triton.runtime.driver.active.utils.get_device_properties(0)['mem_bus_width']\n"
    built = train.program(f"{PLAIN}{question}except Exception:\n    mark[1,](Tensor(), 3)\n").build()
    assert "asks for mem_bus_width of get_device_properties()" in built.stderr


def test_no_made_up_time_reaches_a_cache_or_the_package(train):
    (home := train.root / "home").mkdir()
    variables = {"HOME": home, "TRITON_CACHE_DIR": home / "cache", "TRITON_CACHE_AUTOTUNING": "1"}
    train.program().build("format=kbake,wheel", env=variables)
    assert list(home.iterdir()) == []
    assert train.served()["timed"] == 2
    (wheel,) = (train.root / "dist").glob("lib_sm_90-*-cp3*.whl")
    assert b"Requires-Dist: triton==3." in zipfile.ZipFile(wheel).read("lib_sm_90-1.0.dist-info/METADATA")


def test_jobs_go_through_a_cache_shards_an_audit_and_a_cluster(train, tmp_path):
    train.program().variables["cache"] = tmp_path / "cache"
    shards = [train.copy(tmp_path / f"shard-{number}").build("compile", f"shard={number}/2") for number in (1, 2)]
    assert sum(each.report["compiled"] for each in shards) == 3
    assert train.build().compiled == []
    assert train.build("audit=all").report["audited"] == 3
    del train.variables["cache"]
    variables = {"PYTHONPATH": str(REPOSITORY / "site_scons")}
    with Dask(tmp_path / "dask", variables=variables) as cluster, cluster.worker("one"):
        train.assert_as_clean(f"cluster={cluster.address}")


def test_the_example_with_its_backward_pass(train):
    needs.module("torch")
    shutil.copytree(REPOSITORY / "examples/triton-program/kernels", train.root / "kernels")
    assert functions(train.build()) == ["silu", "silu", "silu_gradient"]
    train.assert_serves_as_the_jit(3)


@pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
def test_an_unchanged_operation_of_a_public_library(train, arch):
    needs.module("fla")
    operation = """
        import torch
        from fla.ops.utils import chunk_local_cumsum

        chunk_local_cumsum(torch.randn(2, 256, 4, device="cuda"), chunk_size=64)
        """
    train.program().write("kernels/train/train.py", operation)
    train.variables["arch"] = arch
    compiled = train.build().report["compiled"]
    assert train.manifest(arch)["toolchain"]["fla-core"]["version"].startswith("fla-core 0.")
    served = train.served(arch=arch)
    assert (served["compiles"], served["timed"]) == (0, compiled)
    assert [each[0] for each in served["launches"]] == ["chunk_local_cumsum_scalar_kernel"]
