"""kbake as a user gets it: from its wheel, in projects outside the repository."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

import needs
from harness import REPOSITORY, Project, cli, environment


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The variables under which `scons`, `kbake` and `python` are those of a fresh installation."""
    folder = tmp_path_factory.mktemp("installed")
    # The wheel is built from the source distribution, so both are whole.
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", folder, REPOSITORY], check=True, capture_output=True
    )
    (wheel,) = folder.glob("*.whl")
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


def test_the_tutorial(installed, tmp_path):
    """Runs each `sh` block but the installation, and looks for the lines of each `text` block in its output."""
    blocks = re.findall(r"```(sh|text)\n(.*?)```", (REPOSITORY / "docs/tutorial.md").read_text(), re.DOTALL)
    assert "pip install" in blocks[0][1]
    assert [kind for kind, _ in blocks].count("text") >= 4
    for kind, text in blocks[1:]:
        if kind == "sh":
            output = subprocess.check_output(["sh", "-ec", text], cwd=tmp_path, env=environment(installed), text=True)
        else:
            assert all(line in output for line in text.splitlines()), output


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
