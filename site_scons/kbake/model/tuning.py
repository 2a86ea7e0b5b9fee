"""A tuning row as an archive holds it, and which row a device prefers."""

from typing import NamedTuple

from kbake.model.solver import Config, Pattern


class Tuned(NamedTuple):
    donor: str
    """The processor that the row is borrowed from; empty for the archive's own."""
    num_cu: int | None
    problem: Pattern
    config: Config
    gpu: str = ""
    """The folded name of the GPU's model; empty for any."""


def count_distance(tuned_at: int | None, num_cu: int) -> tuple[int, ...]:
    """Orders rows by their CU count: the device's own, then any count, then the nearest and, of two, the lower."""
    if tuned_at is None:
        return (1,)
    return (0,) if tuned_at == num_cu else (2, abs(tuned_at - num_cu), tuned_at)


def model_distance(tuned_on: str, gpu: str) -> int:
    """Orders the rows of one CU count: the device's own model, then any model, then others. Both names are folded."""
    return 1 if not tuned_on else 0 if tuned_on == gpu else 2
