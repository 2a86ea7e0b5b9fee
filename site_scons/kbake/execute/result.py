"""What is known of a job that has run."""

from typing import NamedTuple

from kbake.store.snapshot import State


class Inputs(NamedTuple):
    """The files behind a result. Jobs with the same files share one of these."""

    states: dict[str, State]
    """Every file read or looked for, by its path in the project."""
    sources: tuple[tuple[str, str], ...]
    """The files read, each with a name that is the same on every machine, and its hash."""
    volatile: bool
    """There may be more, so the result is never taken on trust."""


class Result(NamedTuple):
    key: str
    """Where the store keeps the object."""
    sha256: str
    size: int
    kernels: dict[str, dict[str, int]]
    inputs: Inputs
