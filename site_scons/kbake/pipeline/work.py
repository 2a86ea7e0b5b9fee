"""Work that runs on threads of its own while the build tool waits for it, a moment at a time.

SCons notices Ctrl-C only between actions. So no action may wait for a whole compile: each lends one of SCons's job
slots to the work for a fraction of a second, and is followed by another until the work is done.
"""

import threading
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import TypeVar

T = TypeVar("T")


class Work:
    """Calls functions on several threads, which are divided among some of SCons's job slots."""

    def __init__(self, calls: Iterable[Callable[[], None]], slots: int = 1, threads_per_slot: int = 1) -> None:
        self.slots = slots
        self._calls = iter(calls)
        self._threads_per_slot = threads_per_slot
        self._running: dict[int, int] = {}
        """The number of threads that each slot has left, once it has started."""
        self._lent: set[int] = set()
        self._stopped = False
        self._error: BaseException | None = None
        self._changed = threading.Condition()

    def run_slot(self, slot: int, seconds: float) -> bool:
        """Lets the slot's threads begin calls for that long. Tells whether they have finished."""
        with self._changed:
            if slot not in self._running:
                self._running[slot] = self._threads_per_slot
                for _ in range(self._threads_per_slot):
                    threading.Thread(target=self._serve, args=(slot,), daemon=True).start()
            self._lent.add(slot)
            self._changed.notify_all()
            finished = self._changed.wait_for(lambda: not self._running[slot], seconds)
            self._lent.remove(slot)
            return finished

    def stop(self, wait_seconds: float = 0) -> None:
        """Begins no further call."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not any(self._running.values()), wait_seconds)

    def check(self) -> None:
        """Raises the first error of a call. That error has stopped the work."""
        if self._error:
            raise self._error

    def _serve(self, slot: int) -> None:
        try:
            while call := self._next_call(slot):
                call()
        except BaseException as error:
            self._error = self._error or error
            self._stopped = True
        finally:
            with self._changed:
                self._running[slot] -= 1
                self._changed.notify_all()

    def _next_call(self, slot: int) -> Callable[[], None] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._stopped or slot in self._lent)
            return None if self._stopped else next(self._calls, None)


Steps = Generator[Work, None, T]
"""Yields each piece of work in turn, and is resumed once that has ended. What it does in between must be quick."""


def in_background(function: Callable[[], T]) -> Steps[T]:
    results: list[T] = []
    yield (work := Work([lambda: results.append(function())]))
    work.check()
    return results[0]


def work_on(function: Callable[[T], None], items: list[T], slots: int, threads: int) -> Work:
    """Work that calls the function for each item, on about that many threads in all."""
    threads = min(threads, len(items))
    slots = max(1, min(slots, threads))
    return Work((partial(function, item) for item in items), slots, max(1, -(-threads // slots)))
