import sys

import pytest

from with_triton import TritonProject, oldest_python


@pytest.fixture
def train(tmp_path):
    return TritonProject(tmp_path / "project")


@pytest.fixture(params=["newest", "oldest"])
def each_triton(request, tmp_path):
    return TritonProject(tmp_path / "project", sys.executable if request.param == "newest" else oldest_python())
