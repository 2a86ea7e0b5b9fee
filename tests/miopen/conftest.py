import pytest

import needs
import unstable
from with_miopen import MiopenProject


@pytest.fixture
def asking():
    with unstable.unstable() as system:
        yield MiopenProject(system)


@pytest.fixture(params=["3.4.0", "3.5.1"])
def each_miopen(request):
    with unstable.unstable(needs.unstable_root if request.param == "3.4.0" else needs.experimental_root) as system:
        (project := MiopenProject(system)).version = request.param
        project.variables |= {"arch": "gfx1100", "num_cu": "48"}
        yield project
