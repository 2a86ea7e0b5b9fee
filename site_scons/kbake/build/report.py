"""What a build did: report.json, and its last lines."""

import json
from dataclasses import dataclass, field
from typing import Any

from kbake.model.errors import MOST_SHOWN
from kbake.model.quantity import counted
from kbake.store.atomic import write_file

_MOST_INDENTED = 2000  # indenting takes ten times the text's size in memory


@dataclass
class Report:
    targets: int = 0
    jobs: int = 0
    fresh: int = 0
    """Jobs that did not have to run."""
    ran: list[dict[str, Any]] = field(default_factory=list)
    failed: list[dict[str, Any]] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @property
    def compiled(self) -> int:
        return sum(job["compiled"] for job in self.ran)

    @property
    def reused(self) -> int:
        return self.fresh + len(self.ran) - self.compiled

    def write(self, path: str, warnings: list[str]) -> None:
        data = {
            "targets": self.targets,
            "jobs": self.jobs,
            "compiled": self.compiled,
            "reused": self.reused,
            "failed": self.failed,
            "errors": self.errors,
            "warnings": warnings,
            "written": sorted(self.written),
            "ran": self.ran,
        }
        indent = 1 if len(self.ran) < _MOST_INDENTED else None
        write_file(path, json.dumps(data, indent=indent).encode(), b"\n")

    def failures(self) -> str:
        lines = [f"  {job['target']} ({job['source']}): {job['message'].splitlines()[0]}" for job in self.failed]
        more = ["  ... and more, in report.json"] if len(lines) > MOST_SHOWN else []
        return "\n".join([f"kbake: {counted(len(lines), 'job')} failed:", *sorted(lines)[:MOST_SHOWN], *more])

    def last_line(self) -> str:
        written = sorted(self.written)
        files = counted(len(written), "file") if len(written) > 4 else ", ".join(written) or "nothing"
        failed = f", {len(self.failed):,} failed" if self.failed else ""
        return (
            f"kbake: {counted(self.targets, 'target')}; "
            f"{self.compiled:,} compiled, {self.reused:,} reused{failed}; wrote {files}"
        )
