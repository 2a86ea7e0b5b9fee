"""What was written for a release, or by it, keeps working."""

import json
import re
import shutil
import subprocess
import sys

import pytest

import needs
from harness import REPOSITORY, Project, cli, environment

RELEASES = ("0c965f5", "c5e6f85")
SELECT = """
import json, kbake, sys
library = kbake.open(sys.argv[1])
problems = [("gemm", {"dtype": d, "m": m, "n": 1024, "k": 8192}) for d in ("f16", "f32") for m in (1, 1024)]
problems += [("saxpy", {"count": 1 << 20}), ("fill", {"count": 64})]
found = [library.select(solver, num_cu=count, problem=each) for solver, each in problems for count in (104, 110)]
launches = [[(kernel.entry, kernel.grid, kernel.block) for kernel in each.kernels] for each in found]
print(json.dumps([[(each.origin, each.config, each.workspace_bytes) for each in found], launches]))
"""


def test_every_released_name_variable_command_and_declaration_key_is_still_there():
    now = json.loads(subprocess.check_output([sys.executable, REPOSITORY / "tests/interface.py"], env=environment()))
    for path in (REPOSITORY / "tests/fixtures").glob("interface-*.json"):
        for kind, names in json.loads(path.read_text()).items():
            assert names
            assert sorted(set(names) - set(now[kind])) == [], kind


@pytest.fixture(params=RELEASES)
def release(request, tmp_path):
    """The released commit's files."""
    packed = subprocess.run([needs.program("git"), "archive", request.param], cwd=REPOSITORY, capture_output=True)
    if packed.returncode:
        needs.missing("the repository's history")
    (folder := tmp_path / "release").mkdir()
    subprocess.run([needs.program("tar"), "-x"], input=packed.stdout, cwd=folder, check=True)
    return folder


def test_a_project_an_archive_and_a_build_folder_of_the_release_select_the_same(release, tmp_path):
    def select(folder, **more):
        command = [sys.executable, "-c", SELECT, folder]
        return subprocess.run(command, env=environment(more), capture_output=True, text=True)

    project, old_code = Project(tmp_path / "project"), {"PYTHONPATH": release / "site_scons"}
    shutil.copytree(release / "kernels", project.root / "kernels")
    project.build(env=old_code)
    old_dist = shutil.copytree(project.root / "dist", tmp_path / "old-dist")
    expected = select(old_dist, **old_code).stdout
    assert "tuned" in expected
    assert (select(old_dist).stdout, cli("verify", old_dist).status) == (expected, 0)
    project.build()
    project.assert_as_clean()
    assert select(project.root / "dist").stdout == expected
    by_old_reader = select(project.root / "dist", **old_code)
    assert by_old_reader.stdout == ""
    assert re.search("format version 3, where this kbake reads .*; upgrade kbake", by_old_reader.stderr)
