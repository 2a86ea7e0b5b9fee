"""Calls a function from several threads, each of which waits for a child process."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def for_each(function: Callable[[T], None], items: Iterable[T], threads: int) -> None:
    """Takes the items in order. The first error ends that, and is raised."""
    errors: list[Exception] = []
    pending = iter(list(items))  # a list's iterator can be shared

    def serve() -> None:
        try:
            for item in pending:
                if not errors:
                    function(item)
        except Exception as error:
            errors.append(error)

    # Python would wait for a pool's threads before it exits, and so go on after Ctrl-C.
    started = [threading.Thread(target=serve, daemon=True) for _ in range(threads)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()
    if errors:
        raise errors[0]
