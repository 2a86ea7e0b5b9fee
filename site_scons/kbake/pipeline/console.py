"""What a build prints: a bar on a terminal, plain lines in a log."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import rich.progress


class Console:
    def __init__(self, *, silent: bool, previews: bool) -> None:
        self._total = 0
        self._silent = silent
        self._previews = previews
        self._done = 0
        self._bar: rich.progress.Progress | None = None
        self._lock = threading.Lock()

    def say(self, text: str) -> None:
        if not self._silent:
            _write(sys.stdout, text)

    def note(self, text: str) -> None:
        """Says what the build is waiting for. It goes to standard error, since `scons list` may be piped."""
        if self._previews and not self._silent:
            self.complain(text)

    def preview(self, text: str) -> None:
        """Says what a dry run would do, unless it only asks whether there is anything."""
        if self._previews:
            self.say(text)

    def explain(self, text: str) -> None:
        """A line for --debug=explain, which looks like SCons's own."""
        _write(sys.stdout, f"scons: {text}")

    def complain(self, text: str) -> None:
        with suppress(BrokenPipeError):
            sys.stdout.flush()
        _write(sys.stderr, text)

    def expect(self, jobs: int) -> None:
        """Adds to the number of jobs that the bar and the lines count up to."""
        with self._lock:
            self._total += jobs
            if self._bar:
                self._bar.update(self._bar.task_ids[0], total=self._total)

    def start(self) -> None:
        with self._lock:
            if self._bar is None and not self._silent and sys.stdout.isatty():
                self._bar = _bar(self._total)

    def advance(self, line: str | None) -> None:
        with self._lock:
            self._done += 1
            if self._bar:
                self._bar.update(self._bar.task_ids[0], completed=self._done)
            elif line:
                self.say(f"[{self._done}/{self._total}] {line}")
            if self._done == self._total:
                self.stop()

    def stop(self) -> None:
        if self._bar:
            self._bar.stop()
            self._bar = None


def _write(stream: TextIO, line: str) -> None:
    """The build goes on if its reader has left, as `head` does."""
    with suppress(BrokenPipeError):
        stream.write(f"{line}\n")


def _bar(total: int) -> rich.progress.Progress:
    from rich import progress

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    bar = progress.Progress("compiling", *columns)
    bar.console.soft_wrap = True  # a command to paste must stay on one line
    bar.add_task("", total=total)
    bar.start()
    return bar
