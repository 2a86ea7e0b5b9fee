"""What all the packages of a build share once one of them has a job to run: processes, the cache and the cluster."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kbake.backends.compiler import Step, StepFailed
from kbake.backends.environment import compiler_environment
from kbake.backends.toolbox import Toolbox
from kbake.execute.executor import Executor
from kbake.execute.generators import Generators
from kbake.execute.kept_answers import KeptAnswers
from kbake.execute.local_runner import LocalRunner
from kbake.execute.memory import Gate, available_memory
from kbake.execute.processes import Processes
from kbake.execute.shared_answers import SharedAnswers
from kbake.execute.shared_scans import SharedScans
from kbake.formats.interface import Workspace
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.pipeline.folders import Folders
from kbake.pipeline.project import Project
from kbake.pipeline.run import Run
from kbake.pipeline.settings import Settings
from kbake.store.atomic import WriteError
from kbake.store.memo import Records
from kbake.store.places import Places
from kbake.store.snapshot import Snapshot

if TYPE_CHECKING:
    from kbake.remote.cache import SharedCache
    from kbake.remote.connections import ClusterConnection

_PENDING_UPLOADS = "unshared"
_CACHE_WAITERS = 16


class Services:
    def __init__(
        self, run: Run, settings: Settings, folders: Folders, environ: Mapping[str, str], records: Records
    ) -> None:
        self._run = run
        self._settings = settings
        self._root, self._build_folder = folders.root, folders.build
        self._environ = environ
        self._scratch = ""
        self._records = records
        self._processes: Processes | None = None
        self._cache: SharedCache | None = None
        self._shared: dict[Snapshot, SharedAnswers] = {}
        pending = records.get(_PENDING_UPLOADS, tuple[str, ...]) if settings.fills_cache and not run.mode.dry else ()
        self._pending_uploads = pending or ()
        """The keys that an earlier build could not upload."""
        self._cluster: ClusterConnection | None = None
        self._lock = threading.RLock()
        if settings.cluster and not run.mode.dry:
            from kbake.remote import connections

            self._cluster = connections.ClusterConnection(settings.cluster, self._say, run.report.warn)

    @property
    def local_threads(self) -> int:
        """How many programs may run on this machine at once."""
        jobs = self._run.mode.jobs
        return min(jobs, len(os.sched_getaffinity(0))) if self._settings.cluster else jobs

    @property
    def look_up_threads(self) -> int:
        return self.local_threads + (_CACHE_WAITERS if self._settings.cache else 0)

    @property
    def scans_ahead(self) -> bool:
        """Whether others wait for the jobs' keys."""
        return bool(self._settings.cache or self._cluster)

    def processes(self) -> Processes:
        """Every child of the build runs through these, so that all count towards one limit."""
        with self._lock:
            if not self._processes:
                gate = Gate(self.local_threads, available_memory(), max(1, self._settings.job_memory))
                variables = compiler_environment(self._environ, self._settings.pass_env).variables
                self._processes = Processes(variables, self._settings.seconds(), gate)
                self._run.on_close(self._processes.close)
            return self._processes

    def scratch(self) -> str:
        """An empty folder. Its path is the same in every build, because some options put it into an object."""
        with self._lock:
            if not self._scratch:
                folder, processes = f"{self._build_folder}/kbake-scratch", self.processes()
                try:
                    # In an output's path, LLVM takes each % for a place to put a random digit.
                    if not self._run.holds_folder or "%" in folder:
                        folder = processes.temporary_folder()
                    else:
                        shutil.rmtree(folder, ignore_errors=True)  # what a killed build left
                        os.makedirs(folder, exist_ok=True)
                except OSError as error:
                    raise WriteError(folder, error) from None
                self._scratch = folder
                self._run.on_close(lambda: shutil.rmtree(folder, ignore_errors=True))
                self._run.on_close(processes.close)  # which is then called first
            return self._scratch

    @contextmanager
    def workspace(self) -> Iterator[Workspace]:
        processes = self.processes()

        def run(command: Sequence[str], folder: str, variables: Mapping[str, str]) -> object:
            try:
                return processes.run(Step(command), folder, folder, processes.conditions._replace(variables=variables))
            except StepFailed as error:  # a packaging tool may give its reason on either stream
                raise KbakeError(f"{error}\n{error.printed.stdout.decode(errors='replace')}".strip()) from None

        with tempfile.TemporaryDirectory(dir=self.scratch()) as scratch:
            yield Workspace(scratch, run, processes.temporary_folder)

    def executor(self, project: Project) -> Executor:
        snapshot, toolbox = project.snapshot, project.toolbox
        with self._lock:
            scratch = self.scratch()
            runner = LocalRunner(snapshot, self.processes(), scratch)
            generators = Generators(snapshot, self.processes(), self.answers(project), scratch, toolbox.environment)
            scans = SharedScans(self._shared[snapshot]) if snapshot in self._shared else None
            return Executor(runner, generators, toolbox, self._run.store, self._open_cache(), scans, self._cluster)

    def answers(self, project: Project) -> KeptAnswers:
        snapshot, spec = project.snapshot, project.spec
        with self._lock:
            places = Places(snapshot, self._build_folder, (spec.kernels, *spec.source_dirs, *spec.common.includes))
            if (cache := self._open_cache()) and snapshot not in self._shared:
                # Another kbake may look for other files, and another package would write over these entries.
                owner = (self._records.own_code, spec.package.name)
                self._shared[snapshot] = SharedAnswers(cache, snapshot, places, owner)
            return KeptAnswers(self._run.store, snapshot, places, self._shared.get(snapshot))

    def expect(self, requesters: Collection[object]) -> None:
        """Names those who will call `threads_for` and `release`, so that a cluster is not left in between."""
        if self._cluster:
            self._cluster.expect(requesters)

    def threads_for(self, requester: object, jobs: Iterable[Job], toolbox: Toolbox) -> int:
        """How many jobs can run at once. If there is a cluster, this connects to it."""
        mode, settings = self._run.mode, self._settings
        if not self._cluster:
            return mode.jobs
        from kbake.remote.worker import Requirements

        facts = {kind: toolbox.identity(*kind).facts for kind in {(job.language, job.arch) for job in jobs}}
        limits = (settings.seconds(), settings.job_memory)
        wanted = Requirements(self._root, settings.tools, settings.pass_env, toolbox.keyed_variables, *limits, facts)
        self._run.on_close(self._cluster.close)
        threads = self._cluster.connect(requester, wanted, mode.jobs, self.scratch())
        return mode.jobs if mode.jobs_are_given else threads

    def release(self, requester: object) -> None:
        """Waits for the uploads so far, and leaves the cluster if nobody else needs it."""
        if self._cluster:
            self._cluster.release(requester)
        self.flush()

    def offer(self, keys: Collection[str]) -> None:
        if keys and self._settings.fills_cache and (cache := self._open_cache()):
            for key in keys:
                cache.offer(key)

    def flush(self) -> None:
        """Waits for the uploads, among them those that an earlier build could not make."""
        if cache := self._open_cache() if self._pending_uploads else self._cache:
            for answers in list(self._shared.values()):
                answers.flush()
            cache.flush()
            if self._settings.cache_mode == "read-only":
                cache.warn_if_absent()
            self._note_pending_uploads(cache)

    def cancel(self) -> None:
        """Ends whatever a job may be waiting for."""
        if self._processes:
            self._processes.cancel()
        if self._cache:
            self._cache.close()
            self._note_pending_uploads(self._cache)
        if self._cluster:
            self._cluster.close()

    def _open_cache(self) -> SharedCache | None:
        with self._lock:
            if self._settings.cache and not self._cache:
                from kbake.remote.connections import open_cache

                run, writes = self._run, self._settings.fills_cache and not self._run.mode.dry
                place = self._settings.cache
                self._cache = open_cache(
                    place, self._root, run.store, run.report.warn, self._pending_uploads, read_only=not writes
                )
                run.on_close(self.cancel)
            return self._cache

    def _note_pending_uploads(self, cache: SharedCache) -> None:
        if (
            self._settings.fills_cache
            and (pending := tuple(sorted(cache.pending_uploads.copy()))) != self._pending_uploads
        ):
            self._records.put(_PENDING_UPLOADS, pending)
            self._pending_uploads = pending

    def _say(self, text: str) -> None:
        self._run.console.complain(f"kbake: {text}")
