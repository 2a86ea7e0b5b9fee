"""A tuning row as an archive holds it, and which row a device prefers."""

from typing import NamedTuple

from kbake.model.solver import Config, Pattern


class Tuned(NamedTuple):
    donor: str
    """The processor that the row is borrowed from; empty for the archive's own."""
    num_cu: int | None
    problem: Pattern
    config: Config


def count_distance(tuned_at: int | None, num_cu: int) -> tuple[int, ...]:
    """Orders rows by their CU count: the device's own, then any count, then the nearest and, of two, the lower."""
    if tuned_at is None:
        return (1,)
    return (0,) if tuned_at == num_cu else (2, abs(tuned_at - num_cu), tuned_at)
