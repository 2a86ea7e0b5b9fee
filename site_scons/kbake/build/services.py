"""What all the packages of a build share once one of them has a job to run: processes, the cache and the cluster."""

from __future__ import annotations

import os
import threading
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from kbake.backends.toolbox import Toolbox
from kbake.build.run import Run
from kbake.build.settings import Settings
from kbake.execute.executor import Executor
from kbake.execute.generators import Generators
from kbake.execute.machine import Machine
from kbake.execute.memory import Gate, available_memory
from kbake.execute.processes import Processes
from kbake.model.job import Job
from kbake.store.memo import Records
from kbake.store.snapshot import Snapshot

if TYPE_CHECKING:
    from kbake.remote.cache import SharedCache
    from kbake.remote.connections import ClusterConnection

_OWED = "unshared"
_CACHE_WAITERS = 16


class Services:
    def __init__(self, run: Run, settings: Settings, root: str, records: Records) -> None:
        self._run = run
        self._settings = settings
        self._root = root
        self._records = records
        self._processes: Processes | None = None
        self._cache: SharedCache | None = None
        self._owed = owed_to_cache(settings, records) if not run.mode.dry else ()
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

    def executor(self, snapshot: Snapshot, toolbox: Toolbox) -> Executor:
        with self._lock:
            scratch = self._run.scratch()
            if not self._processes:
                gate = Gate(self.local_threads, available_memory(), max(1, self._settings.job_memory))
                self._processes = Processes(toolbox.environment.variables, self._settings.seconds(), gate)
                self._run.on_close(self._processes.close)
            machine = Machine(snapshot, self._processes, scratch)
            generators = Generators(snapshot, self._processes, self._run.store, scratch, toolbox.environment)
            return Executor(machine, generators, toolbox, self._run.store, self._open_cache(), self._cluster)

    def expect(self, users: Collection[object]) -> None:
        """Names those who will call `threads_for` and `release`, so that a cluster is not left in between."""
        if self._cluster:
            self._cluster.expect(users)

    def threads_for(self, user: object, jobs: Iterable[Job], toolbox: Toolbox) -> int:
        """How many jobs can run at once. If there is a cluster, this connects to it."""
        mode, settings = self._run.mode, self._settings
        if not self._cluster:
            return mode.jobs
        from kbake.remote.worker import Requirements

        facts = {kind: toolbox.identity(*kind).facts for kind in {(job.language, job.arch) for job in jobs}}
        limits = (settings.seconds(), settings.job_memory)
        wanted = Requirements(self._root, settings.tools, settings.pass_env, toolbox.keyed_variables, *limits, facts)
        self._run.on_close(self._cluster.close)
        threads = self._cluster.connect(user, wanted, mode.jobs, self._run.scratch())
        return mode.jobs if mode.jobs_are_given else threads

    def release(self, user: object) -> None:
        """Waits for the uploads so far, and leaves the cluster if nobody else needs it."""
        if self._cluster:
            self._cluster.release(user)
        self.flush()

    def offer(self, keys: Collection[str]) -> None:
        if keys and self._settings.fills_cache and (cache := self._open_cache()):
            for key in keys:
                cache.offer(key)

    def flush(self) -> None:
        """Waits for the uploads, among them those that an earlier build could not make."""
        if cache := self._open_cache() if self._owed else self._cache:
            cache.flush()
            if self._settings.cache_mode == "read-only":
                cache.warn_if_absent()
            self._note_owed(cache)

    def cancel(self) -> None:
        """Ends whatever a job may be waiting for."""
        if self._processes:
            self._processes.cancel()
        if self._cache:
            self._cache.close()
            self._note_owed(self._cache)
        if self._cluster:
            self._cluster.close()

    def _open_cache(self) -> SharedCache | None:
        with self._lock:
            if self._settings.cache and not self._cache:
                from kbake.remote.connections import open_cache

                run, writes = self._run, self._settings.fills_cache and not self._run.mode.dry
                place = self._settings.cache
                self._cache = open_cache(
                    place, self._root, run.store, run.report.warn, self._owed, read_only=not writes
                )
                run.on_close(self.cancel)
            return self._cache

    def _note_owed(self, cache: SharedCache) -> None:
        if self._settings.fills_cache and (owed := tuple(sorted(cache.owed.copy()))) != self._owed:
            self._records.put(_OWED, owed)
            self._owed = owed

    def _say(self, text: str) -> None:
        self._run.console.complain(f"kbake: {text}")


def owed_to_cache(settings: Settings, records: Records) -> tuple[str, ...]:
    """The keys that an earlier build could not upload."""
    return (settings.fills_cache and records.get(_OWED, tuple[str, ...])) or ()
