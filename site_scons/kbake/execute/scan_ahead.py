"""Scans jobs before their turn: several at once where that is cheaper, and early where others wait for the keys."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence

from kbake.execute.local_runner import Scanned
from kbake.model.job import Job

_MOST_TOGETHER = 24


class ScanAhead:
    def __init__(self, scan: Callable[[Sequence[Job]], Sequence[Scanned | None]]) -> None:
        """`scan` is given jobs that differ only in their defines, and may leave any of them unanswered."""
        self._scan = scan
        self._waiting: dict[Job, OrderedDict[Job, None]] = {}
        """The jobs that are yet to be scanned, grouped by what they have in common."""
        self._unshared: set[Job] = set()
        """The groups for which a joint scan has failed."""
        self._busy: set[Job] = set()
        self._found: dict[Job, Scanned] = {}
        self._stopped = False
        self._changed = threading.Condition()

    def expect(self, jobs: Iterable[Job]) -> None:
        with self._changed:
            for job in jobs:
                self._waiting.setdefault(_group(job), OrderedDict())[job] = None

    def run_ahead(self, threads: int) -> None:
        """So that a cache's answers are in, and workers are fed, when a job's turn comes."""
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()

    def take(self, job: Job) -> Scanned | None:
        """The job's scan. It is None if the caller has to scan the job itself."""
        with self._changed:
            self._changed.wait_for(lambda: job not in self._busy)
            # The others come from the far end, so that no thread has to wait for them.
            batch = self._claim(job, from_end=True) if job in self._waiting.get(_group(job), ()) else []
        if batch:
            self._finish(batch, self._scan if batch[1:] else lambda _: [None])
        with self._changed:
            self._leave(job)
            return self._found.pop(job, None)

    def forget(self) -> None:
        """Drops the jobs that are waiting, because they are not going to run."""
        with self._changed:
            self._waiting.clear()

    def stop(self) -> None:
        """Scans nothing more, and waits for the scans that have begun."""
        with self._changed:
            self._stopped = True
            self._waiting.clear()
            self._changed.wait_for(lambda: not self._busy)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or not self._busy)  # a batch may come back
                if not self._waiting:
                    return
                batch = self._claim(next(iter(next(iter(self._waiting.values())))), from_end=False)
            self._finish(batch, self._scan)

    def _claim(self, job: Job, *, from_end: bool) -> list[Job]:
        batch = [job]
        self._leave(job)
        while len(batch) < _MOST_TOGETHER and (group := _group(job)) in self._waiting and group not in self._unshared:
            batch.append(next((reversed if from_end else iter)(self._waiting[group])))
            self._leave(batch[-1])
        self._busy.update(batch)
        return batch

    def _leave(self, job: Job) -> None:
        if (waiting := self._waiting.get(group := _group(job))) is not None:
            waiting.pop(job, None)
            if not waiting:
                del self._waiting[group]

    def _finish(self, batch: list[Job], scan: Callable[[Sequence[Job]], Sequence[Scanned | None]]) -> None:
        found: Sequence[Scanned | None] = [None] * len(batch)
        try:
            found = scan(batch)
        finally:
            with self._changed:
                for job, scanned in zip(batch, found, strict=True):
                    if scanned:
                        self._found[job] = scanned
                    elif batch[1:] and not self._stopped:
                        self._unshared.add(_group(job))
                        self._waiting.setdefault(_group(job), OrderedDict())[job] = None
                self._busy.difference_update(batch)
                self._changed.notify_all()


def _group(job: Job) -> Job:
    return job._replace(defines=(), key=None)
