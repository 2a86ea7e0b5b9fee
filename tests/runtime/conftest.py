import os

import pytest

import c_library


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for all the processes of a test run."""
    folder = tmp_path_factory.getbasetemp()
    return folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder


@pytest.fixture(scope="session")
def plain(shared_folder):
    """libkbake as GCC builds it for users."""
    return c_library.build("plain", shared_folder)


@pytest.fixture(scope="session")
def sanitized(shared_folder):
    """libkbake under the address and undefined-behaviour sanitizers, which also report leaks."""
    return c_library.build("memory", shared_folder)
