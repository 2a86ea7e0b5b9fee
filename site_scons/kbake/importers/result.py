"""What an import has read, with an account of every row of its files."""

from collections import Counter
from dataclasses import dataclass, field

from kbake.importers.draft import Draft, TunedDevice


@dataclass
class RowCounts:
    """One file's rows: each is imported, or left out for a reason."""

    path: str
    kind: str
    device: TunedDevice | None = None
    unit: str = "line"
    """What a row's number counts in this file."""
    imported: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    first: dict[str, int] = field(default_factory=dict)
    """It holds, for each reason, the number of the first row that it applies to."""

    def leave_out(self, reason: str, number: int) -> None:
        self.left_out[reason] += 1
        self.first[reason] = min(number, self.first.get(reason, number))


@dataclass
class ImportResult:
    drafts: dict[str, Draft] = field(default_factory=dict)
    """The drafts, by the name of the solver's folder."""
    files: list[RowCounts] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
