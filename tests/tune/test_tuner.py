"""`kbake tune` on real archives, with stand_in_gpu/ in place of NVIDIA's driver."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from harness import REPOSITORY, Project, Run, environment, is_running, wait_for
from kbake.model.target import TargetId
from kbake.tune.tuner import _row_arch
from nvidia_tools import for_nvidia

HEADER = "arch,num_cu,gpu,dtype,m,n,k,tile_m,tile_n,split_k,time_ms\n"
ROW = "sm_90,132,Stand-in,f32,33,31,256,32,32,8,1\n"
OUTPUT = "kernels/gemm/tuning/sm_90.csv"
PROBLEM = {"dtype": "f32", "m": 33, "n": 31, "k": 256}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The library's GEMM in f32, with two tiles and no tuning: 18 candidates."""
    project = for_nvidia(Project(tmp_path_factory.mktemp("tune")))
    for name in ("gemm", "include"):
        skipped = shutil.ignore_patterns("tuning")
        shutil.copytree(REPOSITORY / "kernels" / name, project.root / "kernels" / name, ignore=skipped)
    for old, new in [
        ("[f16, f32]", "[f32]"),
        ("tile_m: [32, 64, 128]", "tile_m: [32, 64]"),
        ("tile_n: [32, 64, 128]", "tile_n: [32]"),
        ("tile_m: 32, tile_n: 64", "tile_m: 64, tile_n: 32"),
        ("tile_n: 64", "tile_n: 32"),
    ]:
        project.replace("kernels/gemm/solver.yaml", old, new)
    project.build("configs=all")
    project.write("problems.csv", "dtype,m,n,k\nf32,33,31,256\n")
    return project


@pytest.fixture
def gemm(built, project):
    shutil.copytree(built.root, project.root, dirs_exist_ok=True)
    project.variables = built.variables
    return project


def start(project, *more, faults=None, solver="gemm"):
    variables = {
        "PYTHONPATH": ":".join(str(REPOSITORY / each) for each in ("site_scons", "tests/stand_in_gpu", "tests")),
        "STAND_IN_FAULTS": json.dumps(faults or {}),
        "STAND_IN_LOG": "launches",
        "OPENBLAS_NUM_THREADS": 1,
    }
    command = ["tune", "dist", solver, "--problems", "problems.csv", "--script", "kernels/gemm/tune.py", *more]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, "-m", "kbake", *command], cwd=project.root, env=environment(variables), **pipes
    )


def finish(process):
    stdout, stderr = process.communicate(timeout=300)
    return Run(process.returncode, stdout, stderr)


def tune(project, *more, **options):
    return finish(start(project, *more, **options))


def launches(project):
    path = project.root / "launches"
    return [tuple(map(int, line.split())) for line in path.read_text().splitlines()] if path.exists() else []


def selected(project):
    solution = project.open().select("gemm", arch="sm_90", num_cu=132, problem=PROBLEM)
    return solution.origin, solution.config["split_k"]


def test_the_winner_is_written_and_the_next_build_uses_it_without_compiling(gemm):
    run = tune(gemm)
    assert run.status == 0, run.output
    assert "18 candidates on Stand-in (sm_90, num_cu 132)" in run.stderr
    assert (
        run.stdout
        == "[18/18] dtype=f32 m=33 n=31 k=256: tile_m=32 tile_n=32 split_k=8, 1 ms, 1.40x the default config\n"
    )
    assert (gemm.root / OUTPUT).read_text() == HEADER + ROW
    assert os.listdir(gemm.root / "kernels/gemm/tuning") == ["sm_90.csv"]
    assert [splits for _, _, splits in launches(gemm)].count(4) == 4  # two of them deduced from -1
    assert gemm.build("package").report["compiled"] == 0
    assert selected(gemm) == ("tuned", 8)


def test_bad_candidates_are_listed_and_never_win_although_they_take_no_time(gemm):
    faults = {2: "wrong", 4: "clobber", 8: "overrun", 16: "idle", 32: "fault", 64: "die", 128: "hang"}
    run = tune(gemm, "--json", "--timeout", "2", faults=faults)
    assert run.status == 0, run.output
    (result,) = run.json["tuned"]
    outcomes = {each["config"]["split_k"]: (each["status"], each["detail"]) for each in result["candidates"]}
    assert outcomes[1] == ("ok", "")
    assert outcomes[2][0] == "wrong" and "c[32, 30] is" in outcomes[2][1] and "1 of 1,023" in outcomes[2][1]
    assert outcomes[4][0] == outcomes[-1][0] == "wrong"
    assert outcomes[8] == ("wrong", "it writes past the end of workspace")
    assert outcomes[16][0] == "wrong" and "is nan" in outcomes[16][1]
    assert outcomes[32][0] == "crashed" and "CUDA_ERROR_ILLEGAL_ADDRESS" in outcomes[32][1]
    assert outcomes[64] == ("crashed", "the process got signal 9")
    assert outcomes[128] == ("hung", "no result within 2 seconds (--timeout)")
    assert result["config"] == {"tile_m": 32, "tile_n": 32, "split_k": 1}
    assert "  hung: tile_m=64 tile_n=32 split_k=128: no result" in run.stderr
    assert not any(is_running(pid) for pid, _, _ in launches(gemm))


def test_a_problem_with_no_right_candidate_fails_the_run_but_not_the_others(gemm):
    gemm.write("problems.csv", "dtype,m,n,k\nf32,5,5,1\nf32,33,31,256\nf32,33,31,256\n")
    tune(gemm, faults={1: "wrong"}).refused("no candidate gave the right result for dtype=f32 m=5 n=5 k=1")
    assert (gemm.root / OUTPUT).read_text() == HEADER + ROW


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(gemm, how):
    gemm.write("problems.csv", "dtype,m,n,k\nf32,5,5,2\nf32,33,31,256\n")
    process = start(gemm, faults={32: "hang"})
    wait_for(lambda: any(splits == 32 for _, _, splits in launches(gemm)))
    tune(gemm).refused("another run is tuning into")
    process.send_signal(how)
    assert "Traceback" not in finish(process).output
    before = launches(gemm)
    wait_for(lambda: not is_running(before[-1][0]))
    run = tune(gemm)
    assert run.status == 0, run.output
    assert "1 problem had a timed row already" in run.stderr
    assert len(launches(gemm)) == 6 + 18 + 1  # only the one that was cut short ran twice
    assert (gemm.root / OUTPUT).read_text().endswith(ROW)
    assert os.listdir(gemm.root / "kernels/gemm/tuning") == ["sm_90.csv"]


def test_rows_are_added_in_the_files_own_layout_and_beat_untimed_ones(gemm):
    mine = (
        "\ufeffMy tuning\r\nTime ms;Arch;num_cu;dtype;k;m;n;tile_m;tile_n;split_k\r\n"
        "0,0;sm_90;132;f32;256;33;31;64;32;4\r\n"
        ";sm_90;132;f32;256;33;31;64;32;2\r\n0,5;sm_90;114;f32;256;33;31;64;32;4"
    ).encode()
    path = gemm.write("kernels/gemm/tuning/mine.csv", mine)
    for _ in range(2):
        assert tune(gemm, "--output", path).status == 0
        assert path.read_bytes() == mine + b"\r\n1;sm_90;132;f32;256;33;31;32;32;8\r\n"
    assert len(launches(gemm)) == 18
    gemm.build()
    assert selected(gemm) == ("tuned", 8)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("problems.csv", "dtype,m,n,k\nf32,1,,1\n", "problems.csv:2: n: the cell is empty"),
        ("problems.csv", "dtype,m,n,k\n", "there is no problem under the header"),
        ("problems.csv", "dtype,m,n,k\nf32,1,1,1\nf32,0,1,1\n", "problems.csv:3: gemm does not apply"),
        (OUTPUT, HEADER.replace(",time_ms", ""), "the column 'time_ms' is missing"),
        ("kernels/gemm/tune.py", "def inputs(:\n", "tune.py: SyntaxError"),
        ("kernels/gemm/tune.py", "def inputs(problem): pass\n", "no function reference()"),
    ],
)
def test_a_bad_file_is_refused_before_anything_runs(gemm, name, content, words):
    path = gemm.write(name, content)
    tune(gemm).refused(words)
    assert path.read_text() == content
    assert not launches(gemm)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('problem["k"]', 'problem["depth"]', "tune.py:9: KeyError: 'depth'"),
        ("def inputs", "def arguments(*_): return [33]\ndef inputs", "arguments() returned 33, whose size is unknown"),
        ("def inputs", "def arguments(*_): return []\ndef inputs", "returned 0 values, and gemm takes 8"),
        ('{"c": product', '{"out": product', "the solver takes the array 'c'; return it from inputs()"),
        ("product.astype", "(product * numpy.nan).astype", "the reference's 'c' is not finite"),
        ('{"c": product.astype(DTYPES[problem["dtype"]])}', "product", "return a dict of NumPy arrays"),
        ("    random =", "    __import__('os')._exit(3)\n    random =", "ended with status 3 while making the data"),
    ],
)
def test_a_mistake_in_the_script_is_not_blamed_on_the_candidates(gemm, old, new, words):
    gemm.replace("kernels/gemm/tune.py", old, new)
    tune(gemm).refused(words)
    assert not (gemm.root / OUTPUT).exists()


OWN_ARGUMENTS = """
def arguments(problem, solution, kernel, buffers):
    m, n, k = (numpy.int32(problem[name]) for name in "mnk")
    splits = numpy.int32(solution.kernels[0].grid[1])
    if kernel.entry == "reduce":
        return [buffers["workspace"], buffers["c"], m, n, splits]
    return [buffers["a"], buffers["b"], buffers["c"], buffers["workspace"], m, n, k, splits]
"""


def test_a_script_can_give_the_arguments_of_a_solver_that_declares_none(gemm):
    lines = (gemm.root / "kernels/gemm/solver.yaml").read_text().splitlines(keepends=True)
    gemm.write("kernels/gemm/solver.yaml", "".join(line for line in lines if not line.strip().startswith("arg")))
    gemm.build("configs=all")
    tune(gemm).refused("gemm does not say what its kernels take; declare `args`, or define arguments()")
    gemm.append("kernels/gemm/tune.py", OWN_ARGUMENTS)
    assert tune(gemm).status == 0
    assert (gemm.root / OUTPUT).read_text() == HEADER + ROW


def test_the_problems_of_a_miss_log_are_tuned(gemm, monkeypatch):
    log = gemm.write("misses.log", '{"package":"lib","solver":"other","arch":"sm_90","num_cu":1,"origin":"none"')
    monkeypatch.setenv("KBAKE_MISS_LOG", str(log))
    tune(gemm, "--problems", log).refused("the log has no problem of gemm")
    for num_cu in (132, 114):
        assert gemm.open().select("gemm", num_cu=num_cu, problem=PROBLEM).origin == "default"
    gemm.append("misses.log", log.read_text().splitlines()[-1].replace('"m":33', '"m":0') + "\r\n")
    run = tune(gemm, "--problems", log)
    assert run.status == 0, run.output
    assert "18 candidates" in run.stderr and "misses.log:4: gemm does not" in run.stderr
    assert f"passed over {log}:1: the line is damaged" in run.stderr
    assert (gemm.root / OUTPUT).read_text() == HEADER + ROW


def test_the_problems_can_come_through_a_pipe(gemm):
    os.mkfifo(pipe := gemm.root / "pipe")
    process = start(gemm, "--problems", pipe)
    pipe.write_text("dtype,m,n,k\nf32,5,5,1\n")
    assert "m=5 n=5 k=1: tile_m=" in finish(process).stdout


def test_the_script_can_set_the_tolerance(gemm):
    gemm.append("kernels/gemm/tune.py", "\ndef tolerance(problem):\n    print('chatter')\n    return 0.5\n")
    (result,) = tune(gemm, "--json", faults={2: "wrong"}).json["tuned"]
    assert {each["status"] for each in result["candidates"]} == {"ok"}


def test_a_wrong_solver_archive_or_machine_is_explained(gemm):
    tune(gemm, solver="gem").refused("did you mean 'gemm'?")
    tune(gemm, faults={"no device": True}).refused("found no usable GPU 0", "cuInit gave CUDA_ERROR_NO_DEVICE")
    gemm.build()
    tune(gemm).refused("built with configs=tuned; build it with configs=all")
    shutil.rmtree(gemm.root / "dist")
    gemm.build("arch=sm_80")
    tune(gemm).refused("no archive that runs on sm_90")


@pytest.mark.parametrize(
    ("device", "archive", "row"),
    [
        ("sm_90", "sm_90a", "sm_90a"),
        ("sm_86", "sm_80", "sm_86"),
        ("gfx90a:sramecc+:xnack-", "gfx90a", "gfx90a"),
        ("gfx90a:sramecc+:xnack-", "gfx90a:xnack-", "gfx90a:xnack-"),
        ("gfx1101", "gfx11-generic", "gfx1101"),
    ],
)
def test_rows_name_the_device_no_more_narrowly_than_the_archive_does(device, archive, row):
    assert str(_row_arch(TargetId.parse(device), TargetId.parse(archive))) == row
