"""The commands on the manual's pages work, and print what the pages show. tests/guides.py has the conventions."""

import shutil

import pytest

import guides
import needs
from harness import REPOSITORY
from unstable import unstable


@pytest.fixture
def mylib(tmp_path):
    """The tutorial's project. It has a folder above it that is the test's own, since pages write to `..` too."""
    folder = tmp_path / "mylib"
    folder.mkdir()
    guides.write_tutorial_project(folder)
    return folder


@pytest.mark.parametrize(
    "page",
    [
        "docs/building.md",
        "docs/commands.md",
        "docs/declarations.md",
        "docs/generated-and-prebuilt.md",
        "docs/kpack.md",
        "docs/launching.md",
        "docs/rebuilds.md",
        "docs/tuning.md",
    ],
)
def test_a_page_that_needs_only_the_tutorials_project(page, mylib):
    guides.follow(page, mylib)


def test_packaging(mylib):
    needs.program("dpkg-deb"), needs.program("rpmbuild")
    guides.follow("docs/packaging.md", mylib)


def test_nightly(mylib):
    shutil.copy(REPOSITORY / "examples/nightly/nightly.sh", mylib)
    guides.follow("docs/nightly.md", mylib)


def test_scaling_out(mylib):
    needs.module("distributed")
    guides.follow("docs/scaling-out.md", mylib)


def test_hip():
    with unstable() as root:
        guides.copy_from_repository(root.folder, "examples/hip")
        guides.follow("docs/hip.md", root.folder, root.run)


def test_triton(tmp_path):
    needs.module("triton")
    guides.copy_from_repository(tmp_path, "examples/triton")
    guides.follow("docs/triton.md", tmp_path)


def test_triton_programs(tmp_path):
    needs.module("triton"), needs.module("torch")
    guides.copy_from_repository(tmp_path, "examples/triton-program")
    guides.follow("docs/triton-programs.md", tmp_path)


def test_nvidia(tmp_path):
    needs.module("nvidia")
    guides.copy_from_repository(tmp_path, "SConstruct", "kernels")
    guides.follow("docs/nvidia.md", tmp_path)


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```sh\necho one\nfalse\necho two\n```\n", "line 1\none"),
        ("```sh\nfalse | cat\n```\n", "line 1"),
        ("```python\nraise SystemExit('stop')\n```\n", "stop"),
        ("```sh\necho one; echo two\n```\n```text\ntwo\none\n```\n", "page.md:4 shows"),
        ("```sh\necho one\n```\n```sh\necho two\n```\n```text\none\n```\n", "page.md:7 shows"),
        ("<!-- not run: a reason -->\n```sh\ntrue\n```\n", "nothing to run"),
    ],
)
def test_a_page_that_is_wrong_fails(page, complaint, tmp_path):
    (tmp_path / "page.md").write_text(page)
    with pytest.raises(AssertionError, match=complaint):
        guides.follow(tmp_path / "page.md", tmp_path)
