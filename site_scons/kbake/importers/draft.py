"""What an import has read: solvers that are not yet on disk, and the account of every row."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kbake.model.errors import KbakeError, brief
from kbake.model.solver import Config, Pattern
from kbake.model.target import TargetId

INSTANCES = "instances.csv"
MAX_NUM_CU = 65_536


class Device(NamedTuple):
    arch: TargetId
    num_cu: int | None

    def __str__(self) -> str:
        return f"{self.arch}, " + (f"{self.num_cu} CUs" if self.num_cu else "any CU count")

    @property
    def stem(self) -> str:
        return self.arch.slug + (f"_{self.num_cu}" if self.num_cu else "")


def parse_num_cu(text: object, place: str) -> int:
    if isinstance(text, str) and text.isdecimal() and len(text) < 9 and 0 < int(text) <= MAX_NUM_CU:
        return int(text)
    shown = brief(text) if isinstance(text, str) else "this"
    raise KbakeError(f"{place}: {shown} is no CU count; give one from 1 to {MAX_NUM_CU:,}")


@dataclass
class Tally:
    """One file's rows: each is imported, or left out for a reason."""

    path: str
    kind: str
    device: Device | None
    imported: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)
    """For each reason, where it first applied."""

    def leave_out(self, reason: str, unit: str, number: object) -> None:
        self.left_out[reason] += 1
        if reason not in self.first:
            self.first[reason] = f"{unit} {number}"


@dataclass
class Draft:
    """One solver's folder."""

    declaration: dict[str, Any]
    """Its solver.yaml, without `kernels`."""
    instances: dict[str, dict[str, str]] = field(default_factory=dict)
    rows: dict[Device, dict[Pattern, Config]] = field(default_factory=dict)
    times: dict[Device, dict[Pattern, str]] = field(default_factory=dict)

    @property
    def params(self) -> list[str]:
        return list(self.declaration.get("params", ()))


@dataclass
class Haul:
    drafts: dict[str, Draft] = field(default_factory=dict)
    tallies: list[Tally] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
