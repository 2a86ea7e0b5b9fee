"""On a real NVIDIA GPU. Without one these skip, in CI too."""

import shutil
import subprocess
import sys

import pytest

from harness import REPOSITORY, Project, cli, environment
from nvidia_tools import compiler, gpu_arch

SOLVER = """\
problem:
  n: int
arguments: [x]
params:
  mode: [idle, fault, right, overrun, hang, slow, large]
default: {mode: slow}
kernels:
  - source: twice.cu
    entry: twice
    args: [x, n]
    defines:
      MODE: ${mode}
    block: [128]
    grid: ["ceil_div(n, 128)"]
    shared_bytes: 60000 if mode == 'large' else 0
"""

SOURCE = """\
enum { idle, fault, right, overrun, hang, slow, large };

// Not for ever, so that the device is freed whatever becomes of the test.
__device__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}

extern "C" __global__ void twice(int *x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (MODE == fault) __trap();
  spin(MODE == hang ? 20'000'000'000 : MODE == right ? 0 : 200'000);
  if (MODE != idle && (i < n || MODE == overrun)) x[i] *= 2;
}
"""

SCRIPT = """\
import numpy

def inputs(problem):
    return {"x": numpy.arange(problem["n"], dtype=numpy.int32)}

def reference(problem, inputs):
    return {"x": inputs["x"] * 2}
"""


@pytest.fixture(scope="module")
def arch():
    return gpu_arch()


@pytest.fixture
def project(arch, tmp_path):
    return Project(tmp_path / "project", {"arch": arch, "nvcc": compiler("nvrtc")})


def test_the_tuner_outlives_real_faults_and_its_row_is_built(arch, project):
    project.solver("twice", SOLVER, twice_cu=SOURCE, tune_py=SCRIPT).build("configs=all")
    problems, script = project.write("problems.csv", "n\n1000\n"), project.root / "kernels/twice/tune.py"
    run = cli(
        "tune", project.archive(arch), "twice", "--problems", problems, "--script", script, "--timeout=3", "--json"
    )
    assert run.status == 0, run.output
    assert {each["config"]["mode"]: each["status"] for each in run.json["tuned"][0]["candidates"]} == {
        **dict.fromkeys(["right", "slow", "large"], "ok"),
        "idle": "wrong",
        "overrun": "wrong",
        "fault": "crashed",
        "hang": "hung",
    }
    assert project.build().report["compiled"] == 0
    solution = project.open().select("twice", num_cu=run.json["device"]["num_cu"], problem={"n": 1000})
    assert (solution.origin, solution.config) == ("tuned", {"mode": "right"})


def test_every_gemm_config_is_right(arch, project):
    shutil.copytree(REPOSITORY / "kernels", project.root / "kernels")
    project.build("configs=all")
    command = [sys.executable, REPOSITORY / "benchmarks/gpu_correctness.py", project.archive(arch)]
    assert "72 configs" in subprocess.check_output(command, env=environment(), text=True)


def test_a_triton_kernel_is_tuned_for_the_problems_of_a_miss_log(arch, project, monkeypatch):
    shutil.copytree(REPOSITORY / "examples/triton/kernels/attention", project.root / "kernels/attention")
    project.build("configs=all")
    monkeypatch.setenv("KBAKE_MISS_LOG", str(log := project.root / "misses"))
    problem = {"head_dim": 64, "causal": True, "heads": 4, "length": 500}
    assert project.open().select("attention", device=0, problem=problem).origin == "default"
    script = project.root / "kernels/attention/tune.py"
    run = cli("tune", project.root / "dist", "attention", "--problems", log, "--script", script, "--json")
    assert [each["status"] for each in run.json["tuned"][0]["candidates"]] == ["ok"] * 4
    assert project.build().report["compiled"] == 0
    assert project.open().select("attention", device=0, problem=problem).origin == "tuned"
