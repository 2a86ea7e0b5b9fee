"""What a build did, as a list of events. report.json, the counts and the last line are all derived from it."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple, TypeVar

from kbake.model.errors import MOST_SHOWN
from kbake.model.quantity import counted
from kbake.store.atomic import replacing

T = TypeVar("T")


class Planned(NamedTuple):
    """A solver on an arch is part of the build. A later event for the same unit replaces an earlier one."""

    unit: str
    targets: int
    jobs: int
    dropped: Collection[int] = ()
    """The jobs that only an earlier plan of the unit had."""


class FoundStale(NamedTuple):
    unit: str
    jobs: Collection[int]


class JobLabel(NamedTuple):
    unit: str
    number: int
    target: str
    source: str
    reason: str
    """Why it had to run."""

    @property
    def title(self) -> str:
        return f"{self.target} ({self.source})"

    def fields(self) -> dict[str, str]:
        return {"target": self.target, "source": self.source, "reason": self.reason}


class Ran(NamedTuple):
    job: JobLabel
    compiled: bool
    prebuilt: bool = False
    """Whether a finished object was checked and taken in."""


class Failed(NamedTuple):
    job: JobLabel
    message: str
    command: str


class Audited(NamedTuple):
    target: str
    source: str
    packaged_sha256: str
    plain_sha256: str


class RanProgram(NamedTuple):
    """A program of the user's was run on a stand-in GPU."""


class Asked(NamedTuple):
    """A library was run, once for each of so many questions."""

    questions: int
    is_check: bool


class Written(NamedTuple):
    path: str


class Warned(NamedTuple):
    message: str


class Refused(NamedTuple):
    """An error that is no job's."""

    message: str


Event = Planned | FoundStale | Ran | Failed | Audited | Asked | RanProgram | Written | Warned | Refused


_START = b'{\n "targets": '


class Counts(NamedTuple):
    targets: int
    jobs: int
    compiled: int
    reused: int
    prebuilt: int


class Report:
    """Events may be added from any thread."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def add(self, event: Event) -> None:
        self.events.append(event)

    def warn(self, message: str) -> None:
        """Warnings wait for the end of the build, where they are seen."""
        self.add(Warned(message))

    def of_kind(self, kind: type[T]) -> Iterator[T]:
        return (event for event in self.events.copy() if isinstance(event, kind))

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(event.message for event in self.of_kind(Warned)))

    @property
    def errors(self) -> list[str]:
        return list(dict.fromkeys(event.message for event in self.of_kind(Refused)))

    @property
    def written(self) -> list[str]:
        return sorted({event.path for event in self.of_kind(Written)})

    def counts(self) -> Counts:
        plans = {event.unit: event for event in self.of_kind(Planned)}
        stale: dict[str, list[int]] = defaultdict(list)
        for found in self.of_kind(FoundStale):
            stale[found.unit] += found.jobs
        runs: dict[str, list[Ran]] = defaultdict(list)
        for run in self.of_kind(Ran):
            runs[run.job.unit].append(run)
        compiled_count = prebuilt_count = not_reused = 0
        # Units are counted one at a time, because sets of all the jobs of a large build take much memory.
        for unit in {*stale, *runs}:
            never_ran = set(stale[unit]).difference(run.job.number for run in runs[unit])
            compiled = {run.job.number for run in runs[unit] if run.compiled}
            prebuilt = {run.job.number for run in runs[unit] if run.prebuilt}
            dropped = plans[unit].dropped if unit in plans else ()
            compiled_count += len(compiled)
            prebuilt_count += len(prebuilt)
            not_reused += len((never_ran | compiled | prebuilt).difference(dropped))
        targets, jobs = sum(plan.targets for plan in plans.values()), sum(plan.jobs for plan in plans.values())
        return Counts(targets, jobs, compiled_count, jobs - not_reused, prebuilt_count)

    def write(self, path: str) -> None:
        if not may_replace_report(path):
            return
        audits = list(self.of_kind(Audited))
        data = {
            **self.counts()._asdict(),
            "failed": [{**e.job.fields(), "message": e.message, "command": e.command} for e in self.of_kind(Failed)],
            "errors": self.errors,
            "warnings": self.warnings,
            "written": self.written,
            "asked": sum(event.questions for event in self.of_kind(Asked) if not event.is_check),
            "checked": sum(event.questions for event in self.of_kind(Asked) if event.is_check),
            "programs": len(list(self.of_kind(RanProgram))),
            "audited": len(audits),
            "audit_differences": [each._asdict() for each in audits if each.packaged_sha256 != each.plain_sha256],
        }
        with replacing(path) as partial, open(partial, "w", encoding="utf-8") as file:
            # The jobs are written one at a time, because a list of them all would take much memory.
            file.write(json.dumps(data, indent=1).removesuffix("\n}") + ',\n "ran": [')
            for number, event in enumerate(self.of_kind(Ran)):
                file.write(f"{',' * bool(number)}\n  {json.dumps({**event.job.fields(), 'compiled': event.compiled})}")
            file.write("\n ]\n}\n")

    def failures(self) -> list[str]:
        return sorted(f"{event.job.title}: {event.message.splitlines()[0]}" for event in self.of_kind(Failed))

    def last_line(self) -> str:
        counts, written = self.counts(), self.written
        files = counted(len(written), "file") if len(written) > 4 else ", ".join(written) or "nothing"
        audited = len(list(self.of_kind(Audited)))
        others = {"prebuilt": counts.prebuilt, "failed": len(self.failures()), "audited": audited}
        more = "".join(f", {count:,} {word}" for word, count in others.items() if count)
        return (
            f"kbake: {counted(counts.targets, 'target')}; "
            f"{counts.compiled:,} compiled, {counts.reused:,} reused{more}; wrote {files}"
        )


def shortened(lines: list[str]) -> list[str]:
    return [*lines[:MOST_SHOWN], "... and more, in report.json"] if len(lines) > MOST_SHOWN else lines


def may_replace_report(path: str) -> bool:
    """Whether the file is missing, or starts as kbake's reports do."""
    try:
        with open(path, "rb") as file:
            return _START.startswith(file.read(len(_START)))
    except OSError:
        return True  # writing it will say what is wrong
