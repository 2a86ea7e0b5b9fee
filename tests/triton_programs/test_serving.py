"""`kbake run` and `kbake.serve`."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import needs
from harness import cli
from installing import run
from with_triton import LAUNCHES, PLAIN, PREAMBLE, TUNED, TritonProject, oldest_python

OWN_HOOKS = """\
from triton.runtime.cache import FileCacheManager


class Own(FileCacheManager):
    def put_group(self, filename, group):
        print("stored", filename)
        return super().put_group(filename, group)


triton.knobs.cache.manager_class = Own
triton.knobs.runtime.jit_post_compile_hook = lambda **given: print("hooked", given["fn"].name)
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Tests may add scripts beside its program, but change nothing else."""
    project = TritonProject(tmp_path_factory.mktemp("built")).program()
    project.build()
    return project


def script(project, name, end):
    """The program with another end, and so with the same kernels."""
    project.write(f"kernels/train/{name}/train.py", PREAMBLE + TUNED + PLAIN + end)
    return f"{name}/train.py"


@pytest.mark.parametrize("arch", ["sm_90", "gfx942"])
def test_tritons_c_modules_load_with_no_c_compiler(each_triton, arch, tmp_path):
    each_triton.program(PLAIN + "mark[1,](Tensor(), 3)\n").build(f"arch={arch}")
    header = Path(needs.module("triton").origin).with_name("backends") / "nvidia/include/cuda.h"
    functions = set(re.findall(r"\bcu[A-Z]\w+", header.read_text()))
    (tmp_path / "empty.c").write_text("".join(f"void {name}(void) {{}}\n" for name in functions))
    run("cc", "-shared", "-Wl,-soname,libcuda.so.1", "empty.c", "-o", "libcuda.so.1", cwd=tmp_path)
    variables = {
        "WITH_C_MODULES": "1",
        "CC": "/bin/false",
        "LD_LIBRARY_PATH": tmp_path,
        "TRITON_LIBCUDA_PATH": tmp_path,
    }
    # The real HIP can crash in these calls where there is no GPU.
    hip = "int hipDriverGetVersion(int *v) { *v = 60400000; return 0; }\nint hipGetProcAddress(void) { return 0; }\n"
    (tmp_path / "hip.c").write_text(hip)
    run("cc", "-shared", "hip.c", "-o", "libamdhip64.so", cwd=tmp_path)
    variables["TRITON_LIBHIP_PATH"] = tmp_path / "libamdhip64.so"
    assert "/bin/false" in each_triton.on_gpu(arch=arch, env=variables).stderr
    assert each_triton.served(arch=arch, env=variables)["compiles"] == 0


def test_many_processes_share_a_package_and_leave_nothing_behind(built, tmp_path):
    before = {path: path.read_bytes() for path in (built.root / "dist").iterdir()}
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: built.on_gpu("run", built.root / "dist", env={"TMPDIR": tmp_path}), range(3)))
    assert [each.seen["compiles"] for each in runs] == [0] * 3
    assert [path for folder in (tmp_path, *(each.home for each in runs)) for path in folder.iterdir()] == []
    assert before == {path: path.read_bytes() for path in (built.root / "dist").iterdir()}


def test_serve_does_in_a_process_what_run_does(built):
    name = script(built, "inside", f"import kbake\nkbake.serve({str(built.root / 'dist')!r}, strict=True)\n{LAUNCHES}")
    assert built.on_gpu(script=name).seen["compiles"] == 0


def test_the_programs_own_cache_manager_and_hook_keep_working(built):
    name = script(built, "hooks", OWN_HOOKS + "mark[1,](Tensor(), 3)\nmark[1,](Tensor('int8'), 3)\n")
    done = built.on_gpu("run", built.root / "dist", script=name)
    assert done.stdout.splitlines()[:-1] == ["hooked mark", "stored mark.json", "hooked mark"]


def test_strict_fails_even_if_the_program_swallows_the_error(built):
    name = script(built, "swallows", "try:\n    mark[1,](Tensor(), 1)\nexcept Exception:\n    pass\n")
    built.on_gpu("run", "--strict", built.root / "dist", script=name).refused("train:mark", "the constant n is 1")


def test_what_does_not_match_is_said_once(built):
    other = TritonProject(built.root / "other", oldest_python()).program()
    done = other.on_gpu("run", built.root / "dist")
    assert done.seen["compiles"] == 3
    assert done.stderr.count("kbake:") == done.stderr.count("it is for Triton 3.9.0, not 3.6.0") == 1
    assert "it has no kernels for gfx942" in built.on_gpu("run", built.root / "dist", arch="gfx942").stderr


def test_a_release_of_triton_that_is_not_supported_is_refused(built, tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = '3.10.0'\n")
    command = [sys.executable, "-m", "kbake", "run", built.root / "dist", "--", sys.executable, "-c", "import triton"]
    assert "serves Triton 3.6 to 3.9, and not 3.10.0" in run(*command, cwd=tmp_path).stderr


def test_host_code_is_not_unpacked_where_others_can_write(built, tmp_path):
    tmp_path.chmod(0o777)
    built.on_gpu("run", built.root / "dist", env={"TMPDIR": tmp_path}).refused("other users can replace", "TMPDIR")


def test_the_status_is_the_programs(built, scale):
    assert cli("run", built.root / "dist", "--", "sh", "-c", "exit 7").status == 7
    cli("run", built.root / "dist", "--", "no-such-program").refused("cannot run 'no-such-program'")
    scale.build()
    cli("run", scale.root / "dist", "--", "true").refused("has no kernel that a program would find by itself")
