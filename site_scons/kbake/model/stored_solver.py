"""A solver as an archive's index holds it: plain data, with each expression as its text."""

from collections.abc import Mapping
from typing import NamedTuple

from kbake.model.arguments import Member
from kbake.model.expression import Value


class StoredDomain(NamedTuple):
    name: str
    kind: str
    values: tuple[Value, ...]
    columns: tuple[str, ...] = ()
    cells: tuple[tuple[Value, ...], ...] = ()
    """It holds, for a table, a row for each of `values`."""


class StoredRule(NamedTuple):
    when: str
    config: tuple[Value, ...]


class StoredArg(NamedTuple):
    parameter: str
    source: str
    text: str
    member: Member | None = None


class StoredLaunch(NamedTuple):
    when: str
    variant: tuple[str, ...]
    tuned_variant: tuple[str, ...]
    grid: tuple[str, ...]
    block: tuple[str, ...]
    shared_bytes: str
    args: tuple[StoredArg, ...] | None = None
    cluster: tuple[str, ...] = ()
    cooperative: str = "False"


class StoredNearest(NamedTuple):
    fields: tuple[str, ...]
    distance: str


class StoredSolver(NamedTuple):
    name: str
    problem: tuple[StoredDomain, ...]
    params: tuple[StoredDomain, ...]
    let: Mapping[str, str]
    applies: str
    valid: tuple[str, ...]
    defaults: tuple[StoredRule, ...]
    workspace: str
    nearest: StoredNearest | None
    kernels: tuple[StoredLaunch, ...]
    arguments: tuple[tuple[str, str], ...] = ()
    elements: Mapping[str, str] | None = None
    strided: tuple[str, ...] = ()
    constants: Mapping[str, int] | None = None
