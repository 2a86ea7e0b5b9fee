"""The spec file of examples/packaging, built by rpmbuild. test_debian.py builds the example's other recipe.

Its build dependencies go unchecked, because this machine's packages are not rpms.
"""

import os
import shutil
import sys

import guides
import needs
from harness import REPOSITORY
from installing import SAXPY, Root, run


def test_rpmbuild_splits_the_library_and_leaves_its_objects_alone(tmp_path):
    needs.debian_clang()
    (source := tmp_path / "demo-0.1.0").mkdir()
    guides.copy_from_repository(source, "SConstruct", "kernels")
    shutil.make_archive(str(source), "gztar", tmp_path, source.name)
    places = [f"--define=_topdir {tmp_path}/rpm", f"--define=_sourcedir {tmp_path}"]
    env = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}", "HOME": tmp_path}
    run("rpmbuild", "-bb", "--nodeps", *places, REPOSITORY / "examples/packaging/demo.spec", env=env)

    meta, gfx1100, gfx90a = sorted(tmp_path.glob("rpm/RPMS/noarch/*.rpm"))
    root = Root("rpm", tmp_path / "root")
    root.install(gfx1100)
    assert root.opened("demo") == ["0.1.0", "gfx1100"]
    root.install(gfx90a, meta)
    root.kbake("verify", "demo", "--arch", "gfx90a,gfx1100")
    assert root.kbake("select", "demo", *SAXPY, "--arch", "gfx90a", "--json").json["arch"] == "gfx90a"
