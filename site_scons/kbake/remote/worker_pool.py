"""Which of a cluster's workers are there, which are accepted, and which have a thread free."""

import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from kbake.execute.processes import Cancelled, NoWorkers
from kbake.model.errors import MOST_SHOWN
from kbake.remote.scheduler import Link
from kbake.remote.worker import Terms

_POLL_SECONDS = 0.5
_VACANCY_SECONDS = 60.0
_STRAGGLER_SECONDS = 10.0
_GONE = "the scheduler is gone; run the build again, which keeps what has finished"


class Lost(Exception):
    """The worker has died or is refused, so the call needs another."""


@dataclass(eq=False)
class Member:
    address: str
    name: str
    free: int
    lease: str = field(default_factory=lambda: f"kbake_enrol-{os.urandom(16).hex()}")
    accepted: bool = False
    refused: str = ""
    gone: bool = False
    calls: "set[Future[Any]]" = field(default_factory=set)
    sending: threading.Lock = field(default_factory=threading.Lock)
    paths: set[str] = field(default_factory=set)
    contents: set[str] = field(default_factory=set)
    fit: set[object] = field(default_factory=set)
    unfit: set[object] = field(default_factory=set)


class Roster:
    def __init__(self, link: Link, terms: Terms, warn: Callable[[str], None]) -> None:
        self._link = link
        self._terms = terms
        self._warn = warn
        self._members: dict[str, Member] = {}
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._started: float | None = None
        self._failure = ""
        self._vacancy = min(_VACANCY_SECONDS, terms.timeout or _VACANCY_SECONDS)
        self._vacant = f"there was no worker for {self._vacancy:g} seconds; start some, and run the build again"

    def await_threads(self, say: Callable[[str], None]) -> int:
        deadline = time.monotonic() + self._vacancy
        if (workers := self._link.workers()) == {}:
            say(f"{self._link.label}: waiting for a worker")
        while not workers:
            if workers is None:
                raise NoWorkers(f"{self._link.label}: {_GONE}")
            if time.monotonic() > deadline:
                raise NoWorkers(f"{self._link.label}: {self._vacant}")
            time.sleep(_POLL_SECONDS)
            workers = self._link.workers()
        return sum(workers.values())

    def reserve(self, view: object) -> Member | None:
        """Waits for a thread on an accepted worker. None if they all see other files than the driver does."""
        with self._changed:
            if self._started is None:
                self._started = time.monotonic()
                threading.Thread(target=self._watch, daemon=True).start()
            while True:
                if self._failure:
                    raise NoWorkers(f"{self._link.label}: {self._failure}")
                if self._stopped.is_set():
                    raise Cancelled
                members = [member for member in self._members.values() if not member.refused]
                accepted = [member for member in members if member.accepted]
                # The first workers are all heard out, so that even a short build names those that are refused.
                if accepted and (accepted == members or time.monotonic() > self._started + _STRAGGLER_SECONDS):
                    if not (suitable := [member for member in accepted if view not in member.unfit]):
                        return None
                    if (member := max(suitable, key=lambda member: member.free)).free:
                        member.free -= 1
                        return member
                self._changed.wait()

    def release(self, member: Member) -> None:
        with self._changed:
            member.free += 1
            self._changed.notify()  # if that waiter cannot use it, the next poll wakes the others

    def call(self, member: Member, function: str, *arguments: object) -> Any:
        return self._await(member, lambda: self._link.call(member.address, function, member.lease, *arguments))

    def refuse(self, member: Member, reason: str) -> None:
        with self._changed:
            if not (member.refused or member.gone or self._stopped.is_set()):
                member.refused = f"worker {member.name} is refused: {reason}"
                self._warn(member.refused)
                self._hang_up(member)

    def stop(self, failure: str = "") -> None:
        with self._changed:
            if not self._stopped.is_set():
                self._failure = failure
            self._stopped.set()
            for member in self._members.values():
                self._hang_up(member)
            self._changed.notify_all()

    def _await(self, member: Member, start: "Callable[[], Future[Any]]") -> Any:
        try:
            future = start()
            with self._changed:
                member.calls.add(future)
                if member.gone or member.refused or self._stopped.is_set():
                    future.cancel()
            try:
                return future.result()
            finally:
                with self._changed:
                    member.calls.discard(future)
        except Exception as error:
            # If the worker or the scheduler has died, the next poll tells, and that is the better explanation.
            if not (member.gone or member.refused):
                self._stopped.wait(2 * _POLL_SECONDS)
            self.refuse(member, f"{type(error).__name__}: {error}")
            raise Lost from None

    def _hang_up(self, member: Member) -> None:
        for future in member.calls:
            future.cancel()
        self._link.release(member.lease)
        self._changed.notify_all()

    def _watch(self) -> None:
        staffed = time.monotonic()
        while not self._stopped.is_set():
            if (workers := self._link.workers()) is None:
                return self.stop(_GONE)
            with self._changed:
                self._update(workers)
                refusals = [member.refused for member in self._members.values() if member.refused]
                if workers and len(refusals) == len(workers):
                    remedy = "no worker is left; give them the toolchain that this machine has"
                    return self.stop("\n  ".join([remedy, *refusals[:MOST_SHOWN]]))
                self._changed.notify_all()
            if workers:
                staffed = time.monotonic()
            elif time.monotonic() > staffed + self._vacancy:
                return self.stop(self._vacant)
            self._stopped.wait(_POLL_SECONDS)
        return None

    def _update(self, workers: dict[str, int]) -> None:
        for address in self._members.keys() - workers.keys():
            member = self._members.pop(address)
            member.gone = True
            if member.calls and not self._stopped.is_set():
                self._warn(f"worker {member.name} was lost; its running jobs were started again")
            self._hang_up(member)
        for address in workers.keys() - self._members.keys():
            member = self._members[address] = Member(address, address, workers[address])
            threading.Thread(target=self._enrol, args=(member,), daemon=True).start()

    def _enrol(self, member: Member) -> None:
        try:
            name, objection = self._await(member, lambda: self._link.enrol(member.address, member.lease, self._terms))
        except Lost:
            return
        if name != member.address:
            member.name = f"{name} ({member.address})"
        if objection:
            self.refuse(member, objection)
            return
        with self._changed:
            member.accepted = True
            self._changed.notify_all()
