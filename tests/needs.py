"""What a test needs from the machine. Where it is missing the test skips, but in CI it fails."""

import ctypes
import importlib.util
import os
import shutil
from pathlib import Path

import pytest


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"needs {what}")
    pytest.skip(f"needs {what}", allow_module_level=True)


def program(name):
    return shutil.which(name) or missing(f"the program {name}")


def module(name):
    return importlib.util.find_spec(name) or missing(f"the Python package {name}")


def cxx_library():
    try:
        ctypes.CDLL("libstdc++.so.6")
    except OSError:
        missing("the library libstdc++")


def numpy():
    """Its wheels expect the system to have libstdc++."""
    cxx_library()
    return importlib.import_module("numpy")


def folder(variable, what):
    path = os.environ.get(variable, "")
    return Path(path) if os.path.isdir(path) else missing(f"{what}, in the folder that {variable} names")


def device_libs():
    return folder("KBAKE_TEST_DEVICE_LIBS", "ROCm's device libraries")


def unstable_root():
    return folder("KBAKE_TEST_UNSTABLE", "a root of Debian unstable, as .ci/unstable-root makes it")


def experimental_root():
    return folder("KBAKE_TEST_EXPERIMENTAL", "a root with Debian's ROCm 7, as .ci/experimental-root makes it")


def debian_clang():
    program("ld.lld-22")
    return program("clang-22")


def zig():
    return str(Path(module("ziglang").origin).with_name("zig"))


def shared_data():
    """Other projects' real files. They are not in the repository, so even CI may lack them."""
    path = os.environ.get("KBAKE_TEST_DATA", "")
    if not os.path.isdir(path):
        pytest.skip("needs real MIOpen, Tensile and kpack files, in the folder that KBAKE_TEST_DATA names")
    return Path(path)
