"""Values that several threads ask for, and one computes."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    """Computes each key's value on the first thread that asks. The others wait, and get the same value or error."""

    def __init__(self) -> None:
        self._futures: dict[Hashable, Future[T]] = {}
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._futures

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._lock:
            is_first = key not in self._futures
            future = self._futures[key] = Future() if is_first else self._futures[key]
        if is_first:
            try:
                future.set_result(compute())
            except BaseException as error:
                future.set_exception(error)
        return future.result()
