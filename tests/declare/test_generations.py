"""Archs are ordered by numbers, and never by name."""

import pytest

import planning
from kbake.model.errors import KbakeError

KERNELS = "kernels: [{source: a.hip}]\n"


@pytest.mark.parametrize(
    "text",
    [
        "applies: arch.name >= 'sm_80'",
        "applies: \"'gfx90a' < arch.name < 'gfx950'\"",
        "let: {name: \"str(arch.name) if num_cu else 'x'\", new: name > 'gfx9'}",
        "applies: max(arch.name, 'sm_80') == arch.name",
    ],
)
def test_a_comparison_of_names_is_refused(text):
    with pytest.raises(KbakeError, match=r"arch\.capability >= 80"):
        planning.plan(KERNELS + text)


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        *(("gfx90a", (9, 0, 0)), ("gfx942", (9, 4, 0)), ("gfx1151", (11, 5, 0)), ("gfx10-3-generic", (10, 3, 0))),
        *(("gfx12-generic", (12, 0, 0)), ("sm_86", (8, 6, 86)), ("sm_120a", (12, 0, 120))),
    ],
)
def test_the_numbers_of_a_generation(name, numbers):
    values = planning.arch(name).values
    assert (values["arch.major"], values["arch.minor"], values["arch.capability"]) == numbers
