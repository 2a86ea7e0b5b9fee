"""Which changes of tuning rows `kbake diff` counts as a loss."""

import pytest

from kbake.archive.inventory import RowKey, SolverInventory
from kbake.archive.losses import tuning_losses


def solver(rows):
    """Each row is a problem, in which `donor` and `num_cu` may stand too. The rows give the fields."""
    keys = [
        RowKey(row.pop("donor", ""), row.pop("num_cu", None), tuple(sorted(row.items()))) for row in map(dict, rows)
    ]
    fields = frozenset(["n", "dtype", *(name for key in keys for name, _ in key.problem)])
    return SolverInventory(fields=fields, choices={"dtype": ("f16", "f32")}, rows=dict.fromkeys(keys, ()))


ONE, BORROWED = {"n": 1}, {"n": 1, "donor": "gfx908"}
HALF, SINGLE = {"n": 1, "dtype": "f16"}, {"n": 1, "dtype": "f32"}
CASES = {
    "all rows go": ([ONE, {"n": 2}, {"n": 3}], [], [f"is no longer tuned for n={n}" for n in "123"]),
    "another problem takes its place": ([ONE], [{"n": 2}], ["is no longer tuned for n=1"]),
    "only a donor's row is left": ([ONE], [BORROWED], ["has only borrowed tuning left for n=1"]),
    "a borrowed row goes": ([BORROWED], [], ["no longer borrows tuning for n=1"]),
    "an own row replaces a borrowed one": ([BORROWED], [ONE], []),
    "another CU count serves": ([ONE | {"num_cu": 104}], [ONE | {"num_cu": 110}], []),
    "a wider row serves": ([HALF], [ONE], []),
    "a row becomes narrower": ([ONE], [HALF], ["is no longer tuned for n=1"]),
    "a row is split into all values": ([ONE], [HALF, SINGLE], []),
    "the row for any problem goes": ([{}], [ONE], ["is no longer tuned for any problem"]),
    "the solver gains a field": ([ONE], [ONE | {"batch": 4}], []),
    "the solver loses a field": ([ONE | {"batch": 4}], [ONE], []),
}


@pytest.mark.parametrize("case", CASES)
def test_tuning_is_lost_where_selection_falls_back(case):
    old, new, expected = CASES[case]
    assert [message for message, *_ in tuning_losses(solver(old), solver(new))] == expected
