"""What the tuner and its child process tell each other."""

from typing import NamedTuple

from kbake.model.expression import Value

Problem = dict[str, Value]


class Device(NamedTuple):
    name: str
    arch: str
    num_cu: int


class Outcome(NamedTuple):
    status: str
    """One of "ok", "wrong", "crashed" and "hung"."""
    time_ms: float | None = None
    detail: str = ""
