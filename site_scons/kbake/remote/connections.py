"""Connects a build to its shared cache and its cluster. Neither is reached until there is work for it."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from kbake.backends.compiler import Compiled
from kbake.execute.local_runner import Scanned
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.model.urls import without_secrets
from kbake.remote.cache import SharedCache
from kbake.remote.cache_backends import open_backend
from kbake.remote.exit import skip_native_exit_handlers
from kbake.remote.worker import Requirements
from kbake.store.results import Store
from kbake.store.snapshot import Snapshot

if TYPE_CHECKING:
    from kbake.remote.cluster import Cluster


def open_cache(
    place: str, root: str, store: Store, warn: Callable[[str], None], pending_uploads: Iterable[str], *, read_only: bool
) -> SharedCache:
    """`pending_uploads` are the entries that an earlier build could not send."""
    backend = open_backend(place, root, read_only=read_only)
    label = f"cache={without_secrets(place)}"
    cache = SharedCache(backend, store, lambda words: warn(f"{label} {words}"), read_only=read_only)
    for key in pending_uploads:
        cache.offer(key)
    return cache


class ClusterConnection:
    """Open for as long as some of the build's jobs are waiting for it."""

    def __init__(self, address: str, say: Callable[[str], None], warn: Callable[[str], None]) -> None:
        self._address = address
        self._say = say
        self._warn = warn
        self._cluster: Cluster | None = None
        self._threads = 0
        self._requesters: set[object] = set()
        self._lock = threading.Lock()

    def expect(self, requesters: Collection[object]) -> None:
        """Keeps the connection open, once it is made, until each of these has been released."""
        self._requesters.update(requesters)

    def connect(self, requester: object, requirements: Requirements, local_threads: int, scratch: str) -> int:
        """Tells how many threads the workers have."""
        with self._lock:
            self._requesters.add(requester)
            if not self._cluster:
                label = f"cluster={without_secrets(self._address)}"
                try:
                    from kbake.remote.cluster import Cluster
                    from kbake.remote.scheduler import Scheduler
                except ImportError:
                    raise KbakeError(f"{label}: Dask is not installed; install kbake's `cluster` extra") from None
                skip_native_exit_handlers()
                scheduler = Scheduler(self._address, label, local_threads, scratch)
                self._cluster, self._threads = Cluster(scheduler, requirements, self._warn), 0
                # For a build that is interrupted. Dask's own handlers run later, and would make the client reconnect.
                atexit.register(self.close)
            self._threads = self._threads or self._cluster.await_threads(self._say)
            return self._threads

    def compile(self, job: Job, scanned: Scanned, snapshot: Snapshot) -> Compiled | None:
        cluster = self._cluster
        return cluster.compile(job, scanned, snapshot) if cluster else None

    def release(self, requester: object) -> None:
        with self._lock:
            self._requesters.discard(requester)
            if not self._requesters:
                self.close()

    def close(self) -> None:
        if cluster := self._cluster:
            cluster.close()
            self._cluster = None
