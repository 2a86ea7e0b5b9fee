"""What lasts as long as one build, and has to be ended with it: the lock, the scratch folder and the report."""

import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from kbake.model.errors import KbakeError
from kbake.pipeline.console import Console
from kbake.pipeline.delivered import Delivered
from kbake.pipeline.folders import Folders
from kbake.pipeline.report import Failed, Refused, Report, may_replace_report, shortened
from kbake.store.hashes import FileHashes
from kbake.store.lock import locked
from kbake.store.memo import Records
from kbake.store.results import Store
from kbake.store.snapshot import Snapshot


class Mode(NamedTuple):
    """What the build tool's own options ask for."""

    jobs: int
    jobs_are_given: bool
    """Whether the user chose that count, so that a cluster is held to it too."""
    dry: bool
    """Nothing is written: the build only says what it would do."""
    question: bool
    """A dry run that answers with its exit status alone."""
    keep_going: bool
    silent: bool
    explain: bool


class SavedState(NamedTuple):
    """What builds in one tree remember."""

    hashes: FileHashes
    records: Records

    @classmethod
    def load(cls, folders: Folders) -> "SavedState":
        hashes = FileHashes(folders.root, f"{folders.build}/state/hashes")
        return cls(hashes, Records(f"{folders.build}/state", Snapshot(hashes)))


class Run:
    def __init__(self, folders: Folders, mode: Mode, saved: SavedState) -> None:
        self.mode = mode
        self.console = Console(silent=mode.silent, previews=not mode.question)
        self.report = Report()
        self.store = Store(f"{folders.build}/store", read_only=mode.dry)
        self.delivered = Delivered(folders.build)
        self.is_building = False
        self.holds_folder = False
        self._folders = folders
        self._saved = saved
        self._reported = -1
        """The number of events that report.json holds."""
        self._has_summed_up = False
        self._folder_lock = ExitStack()
        self._cleanup = ExitStack()
        self._lock = threading.RLock()

    def begin(self) -> None:
        """Waits until no other build is using the build folder."""
        with self._lock:
            if not self.holds_folder and not self.mode.dry:
                if not may_replace_report(path := f"{self._folders.build}/report.json"):
                    raise KbakeError(f"{path} is not kbake's; move it, or choose another folder with build_dir=")
                waiting = f"kbake: waiting for another build in {self._folders.shown(self._folders.build)}"
                self._folder_lock.enter_context(locked(self._folders.build, lambda: self.console.complain(waiting)))
                self.is_building = self.holds_folder = True

    def release_folder(self) -> None:
        """Lets other builds use the build folder, until `begin` is called again."""
        with self._lock:
            self._folder_lock.close()
            self.holds_folder = False

    def on_close(self, function: Callable[[], None]) -> None:
        """The latest is called first."""
        self._cleanup.callback(function)

    def save(self) -> None:
        """Writes what the build has learnt so far, and its report."""
        if self.is_building:
            self._saved.records.save()
            self._saved.hashes.save()
        if not self.mode.dry and (events := len(self.report.events)) != self._reported:
            self.report.write(f"{self._folders.build}/report.json")
            self._reported = events

    def sum_up(self) -> None:
        """Prints the warnings and the last line, once."""
        if self._has_summed_up:
            return
        self._has_summed_up = True
        self.console.stop()
        for warning in shortened(self.report.warnings):
            self.console.complain(f"kbake: warning: {warning}")
        if len(failures := self.report.failures()) > 1:
            self.console.complain("\n  ".join([f"kbake: {len(failures):,} jobs failed:", *shortened(failures)]))
        if self.is_building and (self.report.counts().targets or not self.report.errors):
            self.console.say(self.report.last_line())

    def close(self, *, leave_report: bool) -> None:
        """Ends whatever still runs. A build that got to its end has saved all already; this is for the others."""
        with self._folder_lock:
            self._cleanup.close()
            try:
                if leave_report:
                    self.save()
            except KbakeError as error:
                if not any(isinstance(event, Refused | Failed) for event in self.report.events):
                    self.console.complain(f"kbake: {error}")  # else the cause has been told already
            self.sum_up()
