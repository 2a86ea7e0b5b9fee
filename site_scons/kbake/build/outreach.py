"""A build's ties beyond its own tree: the shared cache and the cluster."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from kbake.build.progress import Progress
from kbake.build.settings import Settings, without_secrets
from kbake.model.errors import KbakeError
from kbake.store.memo import Memo
from kbake.store.results import Store

if TYPE_CHECKING:
    from kbake.backends.toolbox import Toolbox
    from kbake.execute.scout import Scout
    from kbake.remote.cache import SharedCache
    from kbake.remote.cluster import Cluster
    from kbake.store.snapshot import Snapshot

_OWED = "unshared"


class Outreach:
    """Neither is reached until there is work for it."""

    def __init__(self, root: str, settings: Settings, store: Store, memo: Memo, progress: Progress) -> None:
        self.cluster: Cluster | None = None
        self.scout: Scout | None = None
        self._root = root
        self._settings = settings
        self._store = store
        self._memo = memo
        self._progress = progress
        self._writes = settings.fills_cache and not store.read_only
        self._owed: Collection[str] = (self._writes and memo.load(_OWED)) or ()
        self._opened: SharedCache | None = None

    @cached_property
    def cache(self) -> SharedCache | None:
        if not (place := self._settings.cache):
            return None
        from kbake.remote.cache import SharedCache
        from kbake.remote.cache_backends import open_shelf

        def warn(words: str) -> None:
            self._progress.warn(f"cache={without_secrets(place)} {words}")

        read_only = not self._writes
        shelf = open_shelf(place, self._root, read_only=read_only)
        self._opened = SharedCache(shelf, self._store, warn, read_only=read_only)
        for key in self._owed:
            self._opened.offer(key)
        return self._opened

    def connect(self, snapshot: Snapshot, toolbox: Toolbox, jobs: int, scratch: str) -> int:
        """Reaches the cluster, and tells how many threads it has."""
        settings = self._settings
        label = f"cluster={without_secrets(settings.cluster)}"
        try:
            from kbake.remote.cluster import Cluster
            from kbake.remote.scheduler import Link
            from kbake.remote.worker import Terms
        except ImportError:
            raise KbakeError(f"{label}: Dask is not installed; install kbake's `cluster` extra") from None
        terms = Terms(self._root, settings.tools, toolbox.environment.keyed, settings.timeout, settings.job_memory, {})
        link = Link(settings.cluster, label, jobs, scratch)
        self.cluster = Cluster(link, terms, snapshot, toolbox, self._progress.warn)
        return self.cluster.await_threads(lambda text: self._progress.complain(f"kbake: {text}"))

    def offer(self, keys: Collection[str]) -> None:
        if keys and self._writes and self.cache:
            for key in keys:
                self.cache.offer(key)

    def catch_up(self, *, wait: bool) -> None:
        """Sends what an earlier build could not."""
        if (self._owed or self._opened) and self.cache and wait:
            self.cache.flush()

    def cancel(self) -> None:
        for each in (self._opened, self.cluster):
            if each:
                each.cancel()

    def close(self) -> None:
        self.wind_down()
        if self._opened:
            self._opened.cancel()

    def save(self) -> None:
        if self._writes and self._opened and (self._opened.owed or self._owed):
            self._memo.save(_OWED, sorted(self._opened.owed))

    def wind_down(self) -> None:
        """Call it before the exit handlers: by then, Python starts no thread for a library."""
        if self.scout:
            self.scout.stop()
        if self.cluster:
            self.cluster.close()
        if self._opened:
            self._opened.flush()
            if self._settings.cache_mode == "read-only":
                self._opened.warn_if_absent()
