"""What a Triton source learns from files, from its Python and about the GPU."""

import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import needs
from harness import Project

SOLVER = 'kernels: [{source: %s, entry: k, signature: {out: "*i32"}, grid: [1]}]'
SOURCE = """\
import glob, os, pathlib
import triton
import triton.language as tl
HERE = os.path.dirname(__file__)
{top}
MARK = tl.constexpr(0x1234000 + int({value}))

@triton.jit
def k(out):
    tl.store(out, MARK)
"""
PROPERTIES = "triton.runtime.driver.active.utils.get_device_properties(0)"


@pytest.fixture
def project(tmp_path):
    needs.module("triton")
    return Project(tmp_path / "project", {"arch": "gfx942", "clang": "/nowhere"})


def declare(project, value, top=""):
    return project.solver("k", SOLVER % "k.py", k_py=SOURCE.format(value=value, top=top))


def holds(project, value, solver="k", arch="gfx942"):
    code = project.open().select(solver, arch=arch, problem={}).kernels[0].code
    return (0x1234000 + value).to_bytes(4, "little") in code


def test_files_and_folders_that_it_looks_for_or_lists_count(project):
    looks = ["os.path.exists(HERE + '/a')", "2 * pathlib.Path(HERE, 'b').is_dir()", "4 * len(glob.glob(HERE + '/c/*'))"]
    declare(project, " + ".join(looks), "pathlib.Path(__file__).resolve()").build()
    project.write("kernels/k/notes.txt", "")
    assert project.build().report["ran"] == []
    for name, value in (("a", 1), ("b/file", 3), ("c/file", 7)):
        project.write(f"kernels/k/{name}", "")
        assert (project.build().compiled, holds(project, value)) == (["k default"], True)
    other = project.copy(project.root.with_name("other"))
    project.build(cache := f"cache={project.root.parent}/cache")
    assert other.build(cache).compiled == []


def test_a_source_that_runs_a_program_is_compiled_in_every_build(project):
    declare(project, "os.popen('cat value').read()").write("kernels/k/value", "1")
    project.build()
    project.write("kernels/k/value", "2")
    project.build()
    assert holds(project, 2)


def test_an_import_that_leads_elsewhere_now_is_noticed(project, tmp_path):
    def library(folder, value):
        project.write(f"{folder}/oplib/__init__.py", f"VALUE = {value}\n")

    triton = Path(needs.module("triton").origin).parents[1]
    sites = {}
    for name in "ab":
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / name], check=True)
        (sites[name],) = (tmp_path / name).glob("lib/python3*/site-packages")
        (sites[name] / "triton.pth").write_text(f"{triton}\n")
    library(sites["a"], 1)
    library(tmp_path / "checkout", 2)
    (sites["b"] / "editable.pth").write_text(f"{tmp_path}/checkout\n")
    declare(project, "oplib.VALUE", "import oplib").build(f"triton={tmp_path}/a")
    project.build(f"triton={tmp_path}/b")
    assert holds(project, 2)
    library(sites["b"], 3)
    project.build(f"triton={tmp_path}/b")
    assert holds(project, 3)
    library(sites["a"], 3)
    assert project.build(f"triton={tmp_path}/a").compiled == []


def test_sources_in_any_layout_of_packages_get_their_own_code(project):
    """Many of the modules have the same name or the same text, and a package's `__init__.py` may import them all."""
    chance, expected = random.Random(int(os.environ.get("KBAKE_TEST_SEED", 1))), {}
    for package in ("lib/p", "lib/q", "lib/q/p"):
        names = chance.sample(["a", "b", "k"], 2)
        if package != "lib/p" or chance.random() < 0.8:
            imported = names if chance.random() < 0.8 else []
            project.write(f"{package}/__init__.py", "".join(f"from . import {name}\n" for name in imported))
        for name in names:
            value = len(expected) + 1
            project.write(f"{package}/{name}.value", str(value))
            spelt = chance.choice([value, "open(__file__[:-2] + 'value').read()"])
            project.write(f"{package}/{name}.py", SOURCE.format(value=spelt, top=""))
            project.solver(f"s{value}", SOLVER % f"../../{package}/{name}.py")
            expected[f"s{value}"] = value
    for name in ("x", "yy"):  # these differ only in where they lie
        project.solver(name, SOLVER % "k.py", k_py=SOURCE.format(value="100 * len(os.path.basename(HERE))", top=""))
        expected[name] = 100 * len(name)
    project.build()
    assert [name for name, value in expected.items() if not holds(project, value, name)] == []


def test_the_driver_answers_from_the_profile(project):
    declare(project, f"{PROPERTIES}['max_shared_mem'] + {PROPERTIES}['warpSize']").build()
    assert holds(project, 65536 + 64)
    assert project.build("num_cu=304").compiled == []
    project.write("arch_profiles/gfx942.yaml", "num_cu: [38]\nwave_size: 64\nlds_bytes: 32768\n")
    project.build()
    assert holds(project, 32768 + 64)
    declare(project, f"{PROPERTIES}['multiprocessor_count']").build()
    assert holds(project, 38)
    project.build("num_cu=304")
    assert holds(project, 304)


@pytest.mark.parametrize(
    ("question", "words"),
    [
        (f"{PROPERTIES}['multiprocessor_count']", "the number of CUs"),
        (f"{PROPERTIES}.get('mem_clock_rate')", "mem_clock_rate"),
        ("triton.runtime.driver.active.get_empty_cache_for_benchmark()", "get_empty_cache_for_benchmark"),
        ("os.popen('rocminfo | grep gfx')", "the output of rocminfo"),
    ],
)
def test_a_question_without_an_answer_fails_the_job_even_if_the_source_goes_on(project, question, words):
    declare(project, 1, f"try:\n    {question}\nexcept Exception:\n    pass").scons().refused(words, "with no GPU")


def test_pytorch_describes_the_arch(project):
    needs.module("torch")
    facts = "cuda.is_available(), cuda.get_device_capability(), cuda.get_device_name(0), bool(torch.version.hip)"
    expected = {
        "hip": (True, (9, 4), "AMD Instinct MI300X", True),
        "cuda": (True, (8, 0), "NVIDIA A100-SXM4-80GB", False),
    }
    top = f"import torch\nfrom torch import cuda\nassert ({facts}) == {expected}"
    top += "[triton.runtime.driver.active.get_current_target().backend]"
    assert len(declare(project, 1, top).build("arch=gfx942,sm_80").compiled) == 2
