"""Small projects, built by real SCons with a real compiler."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
import zipfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import kbake
import needs
from kbake.cli.main import main

REPOSITORY = Path(__file__).resolve().parent.parent

# After these, a test may expect to find nothing in build/state.
_LEAVES_NO_RECORDS = re.compile(r"-(?![kjs]|-debug)|list$|build_dir=")

SCONSTRUCT = """\
import kbake

env = Environment(tools=[kbake.generate])
env.KernelPackage("lib", version="1.0", license="MIT")
"""

SCALE = """\
problem:
  n: int
params:
  factor: [1, 2, 3, 4]
default: {factor: 1}
kernels:
  - source: scale.hip
    entry: scale
    include: [../include]
    defines:
      FACTOR: ${factor}
    block: [64]
    grid: ["ceil_div(n, 64)"]
"""


def hip(name, value="1", top=""):
    """A HIP source whose object depends on `value`."""
    return f'{top}\nextern "C" __attribute__((global)) void {name}(int *out) {{ *out = {value}; }}\n'


def opencl(name, value="1", top=""):
    return f"{top}\nkernel void {name}(global int *out) {{ *out = {value}; }}\n"


def assembly(name, body="s_nop 0"):
    """For gfx90a and gfx942."""
    return (
        f".text\n.globl {name}\n.p2align 8\n.type {name},@function\n{name}:\n{body}\ns_endpgm\n"
        f".rodata\n.p2align 6\n.amdhsa_kernel {name}\n.amdhsa_next_free_vgpr 4\n.amdhsa_next_free_sgpr 8\n"
        ".amdhsa_accum_offset 4\n.end_amdhsa_kernel\n"
    )


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    report: dict | None = None

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def compiled(self):
        """The jobs that were compiled, each as its solver and its target's label: "scale 2"."""
        names = [job["target"].split(".") for job in self.report["ran"] if job["compiled"]]
        assert len(names) == self.report["compiled"]
        return sorted(f"{name[0]} {name[-1].rpartition('-')[0]}" for name in names)

    @property
    def reasons(self):
        return {job["reason"] for job in self.report["ran"]}

    def refused(self, *words):
        """Asserts one clean failure that says all the words."""
        assert self.status != 0, self.output
        assert "Traceback" not in self.output, self.output
        for word in words:
            assert word in self.stderr, self.output
        return self


class Project:
    """`variables` go on every command line, before the test's own.

    `known` is a folder with another build's records of the toolchain and the arch profiles. The first build starts
    with a copy, which halves its time. kbake checks such records before it uses them, and `copy` passes none on.
    """

    def __init__(self, root, variables=None, known=None):
        self.root = Path(root)
        self._known = known
        self.variables = variables or {"arch": "gfx90a", "clang": needs.zig()}
        self.write("SConstruct", SCONSTRUCT)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def replace(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def append(self, name, text):
        with open(self.root / name, "a") as file:
            file.write(text)

    def solver(self, name, declaration, **files):
        """In `files`, a double underscore stands for a slash and the last single one for a dot."""
        self.write(f"kernels/{name}/solver.yaml", declaration)
        for key, content in files.items():
            self.write(f"kernels/{name}/" + ".".join(key.replace("__", "/").rsplit("_", 1)), content)
        return self

    def with_scale(self):
        """A tunable solver with two jobs on gfx90a: the default "scale 1" and the tuned "scale 2"."""
        self.write("kernels/include/outer.h", '#include "inner.h"\n')
        self.write("kernels/include/inner.h", "#define BIAS 10\n")
        return self.solver(
            "scale",
            SCALE,
            scale_hip=hip("scale", "FACTOR * 100 + BIAS", '#include "outer.h"'),
            tuning__gfx90a_csv="arch,num_cu,n,factor,time_ms\ngfx90a,104,1024,2,\n",
        )

    def script(self, name, body):
        path = self.write(name, f"#!/bin/sh\n{textwrap.dedent(body)}\n")
        path.chmod(0o755)
        return path

    def wrap_compiler(self, on_compile):
        """Puts shell code before each real compile; probes and preprocessing go straight through."""
        body = f'case " $* " in *kernel.o" "*)\n{textwrap.dedent(on_compile)}\n;; esac\nexec {needs.zig()} clang "$@"'
        self.variables["clang"] = self.script("tools/clang", body)

    def start(self, *arguments, env=None, launcher=(), **options):
        variables = [f"{name}={value}" for name, value in self.variables.items()]
        is_plain = not launcher and not any(map(_LEAVES_NO_RECORDS.match, [*variables, *map(str, arguments)]))
        if self._known and is_plain and not os.path.lexists(self.root / "build"):
            shutil.copytree(self._known, self.root / "build/state")
        self._known = None
        return subprocess.Popen(
            [*launcher, sys.executable, "-m", "SCons", "-Q", *variables, *map(str, arguments)],
            cwd=self.root,
            env=environment(env),
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options},
        )

    def scons(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=240)
            finally:
                process.kill()
        path = self.root / "build/report.json"
        try:
            report = json.loads(path.read_text())
        except (OSError, ValueError):
            report = None
        return Run(process.returncode, stdout, stderr, report)

    def build(self, *arguments, **options):
        run = self.scons(*arguments, **options)
        assert run.status == 0, f"SCons ended with status {run.status}:\n{run.output}"
        return run

    def names(self, *arguments):
        return self.build("list", *arguments).stdout.splitlines()

    def archive(self, arch="gfx90a"):
        (path,) = (self.root / "dist").glob(f"*-{arch}.kbake")
        return path

    def manifest(self, arch="gfx90a"):
        with zipfile.ZipFile(self.archive(arch)) as archive:
            return json.loads(archive.read("manifest.json"))

    def open(self, **options):
        return kbake.open(self.root / "dist", **options)

    def copy(self, root):
        """The same project in another folder, never built."""
        other = Project(root)
        built = shutil.ignore_patterns("build", "dist")
        (other.root / "SConstruct").unlink()
        shutil.copytree(self.root, root, symlinks=True, dirs_exist_ok=True, ignore=built)
        other.variables = dict(self.variables)
        return other

    def link(self, name, target):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(target)

    def assert_as_clean(self, *arguments, **options):
        """Asserts that a clean build elsewhere writes the very bytes that are in dist."""
        other = self.copy(self.root.with_name(f"{self.root.name}-clean"))
        other.build(*arguments, **options)
        made = sorted((other.root / "dist").iterdir())
        assert made
        for path in made:
            assert path.read_bytes() == (self.root / "dist" / path.name).read_bytes(), path.name
        shutil.rmtree(other.root)


def environment(more=None):
    """No toolchain or arch of the machine's leaks in. A value of None unsets a variable."""
    ours = ("ROCM_PATH", "HIP_", "DEVICE_LIB_PATH", "GPU_TARGETS", "AMDGPU_TARGETS", "SCONSFLAGS", "SOURCE_DATE")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    variables |= {"PYTHONPATH": str(REPOSITORY / "site_scons"), **(more or {})}
    return {name: str(value) for name, value in variables.items() if value is not None}


def cli(*arguments):
    """Runs the `kbake` command in this process."""
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Run(status, stdout.getvalue(), stderr.getvalue())


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
