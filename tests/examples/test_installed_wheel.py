"""kbake as a user gets it: from its wheel or its source distribution, in projects outside the repository."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from functools import partial

import pytest

import guides
import kbake
import needs
from harness import REPOSITORY, Project, cli, environment
from installing import run, tree


@pytest.fixture(scope="module")
def distributions(tmp_path_factory):
    """A folder with the source distribution, and with the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("distributions")
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", folder, REPOSITORY], check=True, capture_output=True
    )
    return folder


@pytest.fixture(scope="module")
def installed(distributions, tmp_path_factory):
    """The variables under which `scons`, `kbake` and `python` are those of a fresh installation."""
    folder = tmp_path_factory.mktemp("installed")
    (wheel,) = distributions.glob("*.whl")
    with zipfile.ZipFile(wheel) as contents:
        assert {"kbake/arch_profiles/gfx90a.yaml", "kbake/schemas/solver.schema.json"} <= set(contents.namelist())
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-deps", "--target", folder / "site"]
    subprocess.run([*pip, wheel], check=True, capture_output=True)
    path = os.pathsep.join([str(folder / "site/bin"), sysconfig.get_path("scripts"), os.environ["PATH"]])
    variables = {"PYTHONPATH": folder / "site", "PATH": path}
    origin = subprocess.check_output(
        ["python", "-c", "import kbake; print(kbake.__file__)"], env=environment(variables)
    )
    assert origin.startswith(os.fsencode(folder))
    return variables


def test_the_wheel_and_the_source_distribution_hold_the_licence(distributions):
    text = (REPOSITORY / "LICENSE").read_bytes()
    assert b"the kbake authors" in text
    release = f"kbake-{kbake.__version__}"
    with zipfile.ZipFile(*distributions.glob("*.whl")) as wheel:
        assert wheel.read(f"{release}.dist-info/licenses/LICENSE") == text
        assert b"\nLicense-Expression: MIT\n" in wheel.read(f"{release}.dist-info/METADATA")
    with tarfile.open(*distributions.glob("*.tar.gz")) as sdist:
        assert sdist.extractfile(f"{release}/LICENSE").read() == text


def test_the_readmes_commands_work_in_an_unpacked_source_distribution(distributions, tmp_path):
    run("tar", "-xf", *distributions.glob("*.tar.gz"), "--strip-components=1", cwd=tmp_path)
    for folder in ("arch_profiles", "site_scons/kbake/arch_profiles", "kernels", "requirements", "tests/fixtures"):
        assert tree(tmp_path / folder) == tree(REPOSITORY / folder)
    # This Python has what sconsw would download, so it stands in for the virtual environment.
    shutil.copytree(tmp_path / "requirements", tmp_path / ".venv")
    (tmp_path / ".venv/bin").mkdir()
    for name in ("python", "pip"):
        (tmp_path / ".venv/bin" / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
        (tmp_path / ".venv/bin" / name).chmod(0o755)
    # All tests are collected, but only those that read the project's own declarations are run.
    env = {"PYTHONPATH": None, "PYTEST_ADDOPTS": "-k schema", "PYTEST_XDIST_AUTO_NUM_WORKERS": 0}
    guides.follow("README.md", tmp_path, partial(guides.on_this_machine, env=env))
    assert cli("verify", tmp_path / "dist", "--arch", "gfx90a").status == 0


def test_the_tutorial(installed, tmp_path):
    guides.follow("docs/tutorial.md", tmp_path, partial(guides.on_this_machine, env=installed))


def test_darktables_programs(installed, hip_runtime, tmp_path):
    original = needs.folder("KBAKE_TEST_DARKTABLE", "darktable's OpenCL programs")
    sources = shutil.copytree(original, tmp_path / "sources")
    project = Project(tmp_path / "project")
    shutil.copytree(REPOSITORY / "examples/darktable", project.root, dirs_exist_ok=True)
    assert {path.name for path in project.root.glob("kernels/*")} == {path.stem for path in sources.glob("*.cl")}
    project.variables = {
        "arch": "gfx90a,gfx1100",
        "solver": "bloom,sharpen,rgbcurve",
        "clang": needs.debian_clang(),
        "device_libs": needs.device_libs(),
        "source_dirs": sources,
    }
    assert project.build(env=installed).report["compiled"] == 6
    assert cli("verify", project.root / "dist", "--arch", "gfx90a,gfx1100").status == 0
    for arch in ("gfx90a", "gfx1100"):
        hip_runtime.assert_loads(arch, project.archive(arch))
    assert project.build(env=installed).compiled == []
    with open(sources / "rgb_norms.h", "a") as header:
        header.write("\nkernel void added(global int *out) { *out = 1; }\n")
    assert project.build(env=installed).compiled == ["rgbcurve default"] * 2
