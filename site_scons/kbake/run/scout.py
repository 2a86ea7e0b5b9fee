"""Scans jobs before their turn, so that the cache's answers are in, and workers are fed, when it comes."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable

from kbake.model.job import Job
from kbake.run.machine import Scanned


class Scout:
    def __init__(self, jobs: Iterable[Job], scan: Callable[[Job], Scanned | None], threads: int) -> None:
        self._ahead = OrderedDict.fromkeys(jobs)
        self._scan = scan
        self._busy: set[Job] = set()
        self._found: dict[Job, Scanned | None] = {}
        self._changed = threading.Condition()
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()

    def take(self, job: Job) -> Scanned | None:
        """None if the caller has to scan the job itself."""
        with self._changed:
            self._ahead.pop(job, None)
            self._changed.wait_for(lambda: job not in self._busy)
            return self._found.pop(job, None)

    def stop(self) -> None:
        with self._changed:
            self._ahead.clear()
            self._changed.wait_for(lambda: not self._busy)

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._ahead:
                    return
                job, found = self._ahead.popitem(last=False)[0], None
                self._busy.add(job)
            try:
                found = self._scan(job)
            finally:
                with self._changed:
                    self._busy.remove(job)
                    self._found[job] = found
                    self._changed.notify_all()
