import pytest

import unstable
from with_miopen import MiopenProject


@pytest.fixture
def asking():
    with unstable.unstable() as system:
        yield MiopenProject(system)
