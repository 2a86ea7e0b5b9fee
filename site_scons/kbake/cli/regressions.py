"""The changes that make a build unsafe to release. `kbake diff` can fail on them, and `kbake report` flags them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kbake.archive.diff import Diff, Finding, ObjectChange
from kbake.cli.changes import growth
from kbake.model.display import entry_name
from kbake.model.errors import KbakeError, brief
from kbake.model.object_info import EntryInfo
from kbake.model.quantity import parse_bytes


class Regression(NamedTuple):
    """One kind of regression, with each case of it."""

    check: str
    """The check's name after `--fail-on`."""
    heading: str
    findings: list[Finding]

    @property
    def messages(self) -> list[str]:
        return list(map(str, self.findings))


class GrowthLimit(NamedTuple):
    text: str
    """The limit as it was typed."""
    size: int = 0
    percent: float = 0

    @classmethod
    def parse(cls, text: str) -> "GrowthLimit":
        if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?%", text.strip()):
            return cls(text, percent=float(match[1]))
        try:
            return cls(text, size=parse_bytes(text))
        except KbakeError:
            raise KbakeError(f"--max-growth {brief(text)}: give a size such as 10M, or a share such as 2.5%") from None


def regressions(diff: Diff) -> list[Regression]:
    spills = [
        Finding(arch.arch, solver.solver, message, joint=": ")
        for arch in diff.archs
        for solver in arch.solvers
        for change in solver.objects
        for message in _new_spills(change)
    ]
    return [
        Regression("coverage", "lost coverage", diff.lost_coverage),
        Regression("tuning", "lost tuning", diff.lost_tuning),
        Regression("spills", "new spills", spills),
    ]


def excess_growth(diff: Diff, limit: GrowthLimit) -> Iterator[Finding]:
    """A finding for each arch that both builds have and that grew by more."""
    for arch in diff.archs:
        old, new = arch.size
        if old and new and new - old > limit.size + old * limit.percent / 100:
            yield Finding(arch.arch, "", f"grew past --max-growth {limit.text}: {growth(old, new)}")


def _new_spills(change: ObjectChange) -> Iterator[str]:
    before = change.old.entries if change.old else {}
    for symbol, entry in change.new.entries.items() if change.new else ():
        if entry.spills > (was := before.get(symbol, EntryInfo()).spills):
            yield f"{change.targets[0]}: {entry_name(symbol)} spills {entry.spills} registers, up from {was}"
