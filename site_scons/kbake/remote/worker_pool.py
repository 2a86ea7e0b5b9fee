"""Which of a cluster's workers are there, which are accepted, and which have a thread free."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import cast

from kbake.execute.processes import Cancelled, NoWorkers
from kbake.model.errors import MOST_SHOWN
from kbake.remote.scheduler import Scheduler
from kbake.remote.worker import Requirements

_POLL_SECONDS = 0.5
_NO_WORKER_SECONDS = 60.0
_SLOW_START_SECONDS = 10.0
_GONE = "the scheduler is gone; run the build again, which keeps what has finished"


class WorkerLost(Exception):
    """The worker has died or is refused, so the call needs another."""


@dataclass(eq=False)
class Worker:
    address: str
    name: str
    free: int
    lease: str = field(default_factory=lambda: f"kbake_enrol-{os.urandom(16).hex()}")
    accepted: bool = False
    refused: str = ""
    gone: bool = False
    calls: "set[Future[object]]" = field(default_factory=set)
    sending: threading.Lock = field(default_factory=threading.Lock)
    paths: set[str] = field(default_factory=set)
    contents: set[str] = field(default_factory=set)
    """The files that it has been sent, by path and by hash."""
    fit: set[object] = field(default_factory=set)
    unfit: set[object] = field(default_factory=set)
    """The kinds of job that it has been shown to see as the driver does, and those that it does not."""


class WorkerPool:
    def __init__(self, scheduler: Scheduler, requirements: Requirements, warn: Callable[[str], None]) -> None:
        self._scheduler = scheduler
        self._requirements = requirements
        self._warn = warn
        self._workers: dict[str, Worker] = {}
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._started: float | None = None
        self._failure = ""
        self._wait_budget = min(_NO_WORKER_SECONDS, requirements.timeout or _NO_WORKER_SECONDS)
        self._no_worker = f"there was no worker for {self._wait_budget:g} seconds; start some, and run the build again"

    def await_threads(self, say: Callable[[str], None]) -> int:
        deadline = time.monotonic() + self._wait_budget
        if (workers := self._scheduler.workers()) == {}:
            say(f"{self._scheduler.label}: waiting for a worker")
        while not workers:
            if workers is None:
                raise NoWorkers(f"{self._scheduler.label}: {_GONE}")
            if time.monotonic() > deadline:
                raise NoWorkers(f"{self._scheduler.label}: {self._no_worker}")
            time.sleep(_POLL_SECONDS)
            workers = self._scheduler.workers()
        return sum(workers.values())

    def reserve(self, job_kind: object) -> Worker | None:
        """Waits for a thread on an accepted worker. None if they all see other files than the driver does."""
        with self._changed:
            if self._started is None:
                self._started = time.monotonic()
                threading.Thread(target=self._watch, daemon=True).start()
            while True:
                if self._failure:
                    raise NoWorkers(f"{self._scheduler.label}: {self._failure}")
                if self._stopped.is_set():
                    raise Cancelled
                present = [worker for worker in self._workers.values() if not worker.refused]
                accepted = [worker for worker in present if worker.accepted]
                # The first workers are all heard out, so that even a short build names those that are refused.
                if accepted and (accepted == present or time.monotonic() > self._started + _SLOW_START_SECONDS):
                    if not (suitable := [worker for worker in accepted if job_kind not in worker.unfit]):
                        return None
                    if (worker := max(suitable, key=lambda worker: worker.free)).free:
                        worker.free -= 1
                        return worker
                self._changed.wait()

    def release(self, worker: Worker) -> None:
        with self._changed:
            worker.free += 1
            self._changed.notify()  # if that waiter cannot use it, the next poll wakes the others

    def call(self, worker: Worker, function: str, *arguments: object) -> object:
        return self._await(worker, lambda: self._scheduler.call(worker.address, function, worker.lease, *arguments))

    def refuse(self, worker: Worker, reason: str) -> None:
        with self._changed:
            if not (worker.refused or worker.gone or self._stopped.is_set()):
                worker.refused = f"worker {worker.name} is refused: {reason}"
                self._warn(worker.refused)
                self._cancel_calls(worker)

    def stop(self, failure: str = "") -> None:
        with self._changed:
            if not self._stopped.is_set():
                self._failure = failure
            self._stopped.set()
            for worker in self._workers.values():
                self._cancel_calls(worker)
            self._changed.notify_all()

    def _await(self, worker: Worker, start: "Callable[[], Future[object]]") -> object:
        try:
            future = start()
            with self._changed:
                worker.calls.add(future)
                if worker.gone or worker.refused or self._stopped.is_set():
                    future.cancel()
            try:
                return future.result()
            finally:
                with self._changed:
                    worker.calls.discard(future)
        except Exception as error:
            # If the worker or the scheduler has died, the next poll tells, and that is the better explanation.
            if not (worker.gone or worker.refused):
                self._stopped.wait(2 * _POLL_SECONDS)
            self.refuse(worker, f"{type(error).__name__}: {error}")
            raise WorkerLost from None

    def _cancel_calls(self, worker: Worker) -> None:
        for future in worker.calls:
            future.cancel()
        self._scheduler.release(worker.lease)
        self._changed.notify_all()

    def _watch(self) -> None:
        last_seen = time.monotonic()
        while not self._stopped.is_set():
            if (workers := self._scheduler.workers()) is None:
                return self.stop(_GONE)
            with self._changed:
                self._update(workers)
                refusals = [worker.refused for worker in self._workers.values() if worker.refused]
                if workers and len(refusals) == len(workers):
                    remedy = "no worker is left; give them the toolchain that this machine has"
                    return self.stop("\n  ".join([remedy, *refusals[:MOST_SHOWN]]))
                self._changed.notify_all()
            if workers:
                last_seen = time.monotonic()
            elif time.monotonic() > last_seen + self._wait_budget:
                return self.stop(self._no_worker)
            self._stopped.wait(_POLL_SECONDS)
        return None

    def _update(self, workers: dict[str, int]) -> None:
        for address in self._workers.keys() - workers.keys():
            worker = self._workers.pop(address)
            worker.gone = True
            if worker.calls and not self._stopped.is_set():
                self._warn(f"worker {worker.name} was lost; its running jobs were started again")
            self._cancel_calls(worker)
        for address in workers.keys() - self._workers.keys():
            worker = self._workers[address] = Worker(address, address, workers[address])
            threading.Thread(target=self._enrol, args=(worker,), daemon=True).start()

    def _enrol(self, worker: Worker) -> None:
        try:
            answer = self._await(
                worker, lambda: self._scheduler.enrol(worker.address, worker.lease, self._requirements)
            )
        except WorkerLost:
            return
        name, objection = cast("tuple[str, str]", answer)
        if name != worker.address:
            worker.name = f"{name} ({worker.address})"
        if objection:
            self.refuse(worker, objection)
            return
        with self._changed:
            worker.accepted = True
            self._changed.notify_all()
