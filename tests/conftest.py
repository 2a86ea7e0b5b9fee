import shutil
import signal

import pytest

import needs
from harness import REPOSITORY, Project
from hip_runtime import DebiansHipRuntime, HipRuntime
from unstable import unstable

# `./sconsw test quick` runs these, in under a minute: all that needs no compiler, and the heart of a build.
QUICK = (
    "model/",
    "store/",
    "miopen/test_problem_files.py",
    "plan/test_few_values.py",
    "declare/test_tables.py",
    "archive/test_selection.py",
    "archive/test_other_writers.py",
    "pipeline/test_rebuild.py",
    "test_layers.py",
)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(QUICK):
            item.add_marker(pytest.mark.quick)


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would every program that a test interrupts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def known(tmp_path_factory):
    """What a build learns of the toolchain and the arch profiles."""
    first = Project(tmp_path_factory.mktemp("first")).with_scale()
    first.build()
    folder = tmp_path_factory.mktemp("known")
    for name in ("hashes", "tools/clang", "lib/profiles"):
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(first.root / "build/state" / name, folder / name)
    return folder


@pytest.fixture
def project(tmp_path, known):
    return Project(tmp_path / "project", known=known)


@pytest.fixture
def scale(project):
    return project.with_scale()


@pytest.fixture(params=["debian_clang", "zig"])
def clang(request):
    """Each of the real toolchains in turn."""
    return getattr(needs, request.param)()


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """The library in kernels/, built for gfx90a and gfx1010. Tests must not change it."""
    built = Project(tmp_path_factory.mktemp("library"))
    shutil.copytree(REPOSITORY / "kernels", built.root / "kernels")
    built.variables["arch"] = "gfx90a,gfx1010"
    built.build()
    return built


@pytest.fixture(scope="session")
def hip_runtime(tmp_path_factory):
    return HipRuntime(tmp_path_factory.mktemp("hip-runtime"))


@pytest.fixture(scope="session", params=["6.3", "6.4"])
def each_hip_runtime(request):
    if request.param == "6.3":
        yield request.getfixturevalue("hip_runtime")
    else:
        with unstable() as root:
            yield DebiansHipRuntime(root)
