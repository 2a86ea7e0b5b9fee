"""examples/packaging, built by the distributions' own tools.

Build dependencies go unchecked, because SCons and the Python packages come from the tests' environment.
"""

import os
import shutil
import sys

import pytest

import needs
from harness import REPOSITORY
from installing import SAXPY, Root, run

EXAMPLE = REPOSITORY / "examples/packaging"
ENV = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}", "PYTHONPATH": None}


@pytest.fixture
def source(tmp_path):
    needs.debian_clang()
    top = tmp_path / "demo-0.1.0"
    for folder in ("kernels", "site_scons", "arch_profiles"):
        shutil.copytree(REPOSITORY / folder, top / folder, symlinks=True)
    shutil.copy(REPOSITORY / "SConstruct", top)
    return top


def assert_split(format, packages, root):
    """The packages are in order of name: gfx1100's, gfx90a's, and the metapackage."""
    assert len(packages) == 3
    root = Root(format, root)
    root.install(packages[0])
    assert root.opened("demo") == ["0.1.0", "gfx1100"]
    root.install(*packages[1:])
    root.kbake("verify", "demo", "--arch", "gfx90a,gfx1100")
    assert root.kbake("select", "demo", *SAXPY, "--arch", "gfx90a", "--json").json["arch"] == "gfx90a"


def test_debhelper_splits_the_library_and_leaves_its_objects_alone(source, tmp_path):
    needs.program("dh")
    shutil.copytree(EXAMPLE / "debian", source / "debian")
    run("dpkg-buildpackage", "-b", "--no-sign", "-d", cwd=source, env=ENV)
    packages = sorted(tmp_path.glob("*.deb"))
    run("lintian", "--fail-on=error", *packages)
    assert_split("deb", packages, tmp_path / "root")


def test_rpmbuild_splits_the_library_and_leaves_its_objects_alone(source, tmp_path):
    shutil.make_archive(str(source), "gztar", tmp_path, source.name)
    places = [f"--define=_topdir {tmp_path}/rpm", f"--define=_sourcedir {tmp_path}"]
    run("rpmbuild", "-bb", "--nodeps", *places, EXAMPLE / "demo.spec", env=ENV | {"HOME": tmp_path})
    meta, *packages = sorted(tmp_path.glob("rpm/RPMS/noarch/*.rpm"))
    assert_split("rpm", [*packages, meta], tmp_path / "root")
