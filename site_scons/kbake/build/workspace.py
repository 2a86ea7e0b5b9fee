"""What all the packages of one build share: the build folder, the tools and the report."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, NamedTuple

from kbake.backends.toolbox import Toolbox
from kbake.build.progress import Progress
from kbake.build.report import Report
from kbake.build.settings import Settings, without_secrets
from kbake.model.digest import digest
from kbake.model.errors import MOST_SHOWN, KbakeError
from kbake.model.target import TargetId
from kbake.store.atomic import WriteError
from kbake.store.lock import lock_until_exit
from kbake.store.memo import Memo
from kbake.store.results import Store
from kbake.store.snapshot import Snapshot

if TYPE_CHECKING:
    from kbake.build.outreach import Outreach
    from kbake.execute.processes import Processes
    from kbake.execute.runner import Runner
    from kbake.model.job import Job


class Mode(NamedTuple):
    jobs: int
    read_only: bool
    """Nothing is written: -n, -q, -c, -h and `list`."""
    listing: bool
    """One package's `list` is all that is asked for."""
    keep_going: bool
    silent: bool
    widen: Callable[[int], int]
    """Proposes another job count, and gives the one that holds."""


class Workspace:
    def __init__(self, root: str, settings: Settings, mode: Mode, host: Mapping[str, str]) -> None:
        self.root = root
        self.settings = settings
        self.mode = mode
        self.host = host
        self.progress = Progress(silent=mode.silent)
        self.report = Report()
        self.build_dir = os.path.normpath(os.path.join(root, settings.build_dir))
        self.dist_dir = os.path.normpath(os.path.join(root, settings.dist_dir))
        if not mode.read_only:
            waiting = f"kbake: waiting for another build in {self.shown(self.build_dir)}"
            lock_until_exit(self.build_dir, lambda: self.progress.complain(waiting))
        self.snapshot = Snapshot(root, f"{self.build_dir}/state/hashes")
        self.memo = Memo(f"{self.build_dir}/state", self.snapshot, read_only=mode.read_only)
        self.store = Store(f"{self.build_dir}/store", read_only=mode.read_only)
        self.toolbox = Toolbox(settings.tools, host, self.memo.remember)
        self.on_close: list[Callable[[], None]] = []
        """Saves what the build has learnt, however far it got."""
        self.cancelled = False
        self._lock = threading.RLock()
        self._cleanup = ExitStack()
        self._scratch = ""
        self._processes: Processes | None = None
        self._runner: Runner | None = None
        self.packages: set[str] = set()
        self._expected: list[Job] = []
        self.dealt = 0
        """How many jobs have been dealt out to shards."""
        self.outreach: Outreach | None = None
        if settings.cache or settings.cluster:
            from kbake.build import outreach

            self.outreach = outreach.Outreach(root, settings, self.store, self.memo, self.progress)
            self.on_close.append(self.outreach.save)

    def shown(self, path: str) -> str:
        """A path as messages and records give it: relative, if it lies in the project."""
        return path.removeprefix(os.path.join(self.root, ""))

    def facts(self, language: str, arch: TargetId) -> dict[str, str]:
        """All that a result depends on besides its job and files."""
        facts = dict(self.toolbox.compiler(language, arch).facts)
        if self.settings.fills_cache:
            # So that a new cache is given what was built before it.
            facts["cache="] = digest(without_secrets(self.settings.cache))
        return facts

    def scratch(self) -> str:
        """A folder that lasts as long as this build."""
        with self._lock:
            if not self._scratch:
                # In an output's path, LLVM takes each % for a place to put a random digit.
                parent = None if self.mode.read_only or "%" in self.build_dir else f"{self.build_dir}/scratch"
                try:
                    if parent:
                        shutil.rmtree(parent, ignore_errors=True)  # what a killed build left
                        os.makedirs(parent, exist_ok=True)
                    self._scratch = tempfile.mkdtemp(prefix="kbake-", dir=parent)
                except OSError as error:
                    raise WriteError(parent or "a temporary folder", error) from None
                self._cleanup.callback(shutil.rmtree, self._scratch, ignore_errors=True)
            return self._scratch

    def runner(self) -> Runner:
        with self._lock:
            if self._runner is None:
                self._runner = self._start_runner()
            if self.cancelled:
                self.cancel()
            return self._runner

    def expect(self, jobs: Sequence[Job]) -> None:
        """Announces stale jobs while the graph is declared. With the first, a cluster is reached."""
        if self.mode.read_only:
            return
        self._expected += jobs
        if not self.outreach:
            return
        if self.settings.cluster and not self.outreach.cluster:
            threads = self.outreach.connect(self.snapshot, self.toolbox, self.mode.jobs, self.scratch())
            self.mode = self.mode._replace(jobs=self.mode.widen(threads))
        if self.outreach.cluster:
            self.outreach.cluster.expect(jobs)

    def cancel(self) -> None:
        self.cancelled = True
        if self._processes:
            self._processes.cancel()
        if self.outreach:
            self.outreach.cancel()

    def close(self) -> None:
        self.progress.stop()
        if self._processes:
            self._processes.cancel()
        if self.outreach:
            self.outreach.close()
        self._cleanup.close()
        progress, report = self.progress, self.report
        for warning in progress.warnings[:MOST_SHOWN]:
            progress.complain(f"kbake: warning: {warning}")
        if self.mode.read_only:
            return
        try:
            for save in self.on_close:
                save()
            self.snapshot.save()
            report.write(f"{self.build_dir}/report.json", progress.warnings)
        except KbakeError:
            if not (report.errors or report.failed):  # else the cause has been told already
                raise
        if len(report.failed) > 1:
            progress.complain(report.failures())
        if report.targets or not report.errors:
            progress.say(report.last_line())

    def _start_runner(self) -> Runner:
        from kbake.execute.machine import Machine
        from kbake.execute.memory import Gate, available_memory
        from kbake.execute.processes import Processes
        from kbake.execute.runner import Runner

        settings, scratch = self.settings, self.scratch()
        # With a cluster, the job count is its size and says nothing of this machine's.
        most = min(self.mode.jobs, len(os.sched_getaffinity(0))) if settings.cluster else self.mode.jobs
        gate = Gate(most, available_memory(), max(1, settings.job_memory))
        self._processes = Processes(self.toolbox.environment.variables, settings.timeout or float("inf"), gate, scratch)
        self._cleanup.callback(self._processes.close)
        machine, outreach = Machine(self.snapshot, self._processes), self.outreach
        if not outreach:
            return Runner(machine, self.toolbox, self.store, None, None, scratch, self._expected)
        runner = Runner(machine, self.toolbox, self.store, outreach.cache, outreach.cluster, scratch, self._expected)
        outreach.scout = runner.scout
        runner.scout.run_ahead(min(most, len(self._expected)))
        return runner
