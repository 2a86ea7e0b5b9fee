"""Projects whose solver is a Triton program, and a mock GPU to run that program on."""

import json
import sys
import tempfile
from pathlib import Path

import needs
from harness import REPOSITORY, Project
from installing import run

# Importing PyTorch would double the time of each run, so these programs make do with what Triton reads of a tensor.
PREAMBLE = """\
import triton
import triton.language as tl


class Tensor:
    def __init__(self, dtype="float32"):
        self.dtype = dtype

    def data_ptr(self):
        return 0


"""
TUNED = """\
@triton.autotune([triton.Config({"BLOCK": 64}, num_warps=1), triton.Config({"BLOCK": 512}, num_warps=4)], key=["n"])
@triton.heuristics({"EVEN": lambda given: given["n"] % given["BLOCK"] == 0})
@triton.jit
def fill(out, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, 1.0, None if EVEN else i < n)


"""
PLAIN = """\
@triton.jit
def bias():
    return 7.0


@triton.jit
def mark(out, n):
    tl.store(out + n, bias())


"""
LAUNCHES = "fill[1,](Tensor(), 64)\nmark[1,](Tensor(), 3)\n"


def oldest_python():
    return needs.folder("KBAKE_TEST_OLDEST_TRITON", "a virtual environment with Triton 3.6") / "bin/python"


class TritonProject(Project):
    def __init__(self, root, python=sys.executable):
        needs.module("triton")
        super().__init__(root, {"arch": "sm_90", "num_cu": "132", "triton": python})
        self.python = python
        self.folder = self.root / "kernels/train"

    def program(self, body=TUNED + PLAIN + LAUNCHES, **section):
        section = {"program": ["python3", "train.py"], **section}
        return self.solver("train", json.dumps({"triton": section}), train_py=PREAMBLE + body)

    def on_gpu(self, *kbake, arch="sm_90", model="narrow", script="train.py", env=None):
        """Runs the program on the mock GPU with an empty home folder, under the given command of kbake's."""
        home = Path(tempfile.mkdtemp(prefix="home-", dir=self.root))
        before = [sys.executable, "-m", "kbake", *kbake, "--"] if kbake else []
        command = [*before, self.python, REPOSITORY / "tests/mock_gpu.py", arch, model, script]
        done = run(*command, cwd=self.folder, env={"HOME": home, **(env or {})}, check=False)
        done.home = home
        done.seen = None if done.status else json.loads(done.stdout.splitlines()[-1])
        return done

    def served(self, **options):
        """What the mock GPU saw under `kbake run --strict`."""
        done = self.on_gpu("run", "--strict", self.root / "dist", **options)
        assert done.status == 0, done.output
        return done.seen

    def record(self, name="recorded/gpu.jsonl", **options):
        done = self.on_gpu("record", "-o", name, **options)
        assert done.status == 0, done.output
        return [json.loads(line) for line in (self.folder / name).read_text().splitlines()]

    def assert_serves_as_the_jit(self, kernels, **options):
        jit, served = self.on_gpu(**options), self.served(**options)
        assert jit.status == 0, jit.output
        assert (jit.seen["compiles"], served["compiles"]) == (kernels, 0)
        assert served | {"compiles": kernels} == jit.seen


def functions(run):
    """The function of each job that a build compiled."""
    return sorted(name.split()[1].split("-")[0].removeprefix("train_") for name in run.compiled)
