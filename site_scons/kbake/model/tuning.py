"""A tuning row as an archive holds it, and which row a device prefers."""

from typing import NamedTuple

from kbake.model.solver import Config, Pattern


class Tuned(NamedTuple):
    donor: str
    """The processor that the row is borrowed from; empty for the archive's own."""
    num_cu: int | None
    problem: Pattern
    config: Config

    def distance(self, num_cu: int) -> tuple[int, ...]:
        """Lowest for this very count, then for any count, then the nearest and, of two, the lower."""
        if self.num_cu is None:
            return (1,)
        return (0,) if self.num_cu == num_cu else (2, abs(self.num_cu - num_cu), self.num_cu)
