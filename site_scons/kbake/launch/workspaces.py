"""The memory that a launch gets as its workspace, where the caller gives none."""

import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from ctypes import byref, c_size_t, c_uint64, c_void_p
from functools import partial
from typing import NamedTuple

from kbake.launch.driver import EVENT_WITHOUT_TIMING, Driver, DriverError

KEPT_BYTES = 512 << 20
# CUmemPoolProps: the kind of memory, no handles to export, and a device's number as the location.
_POOL_PROPERTIES = struct.Struct("4i72x")
_PINNED, _ON_DEVICE, _RELEASE_THRESHOLD = 1, 1, 4


class Lent(NamedTuple):
    """Memory for a stream's next work."""

    address: int
    give_back: Callable[[], object]
    """The memory is used again only after the work that is in the stream by then."""


class Pool:
    """NVIDIA's stream-ordered allocator. Under capture, the memory becomes the graph's own."""

    def __init__(self, driver: Driver, ordinal: int) -> None:
        self._driver = driver
        self._ordinal = ordinal
        self._lock = threading.Lock()
        self._pool = c_void_p()

    def lend(self, size: int, stream: int) -> Lent:
        with self._driver.despite_capture():
            pool = self._pool or self._create_pool()
            address = self._driver.handle("MemAllocFromPoolAsync", c_size_t(size), pool, c_void_p(stream))
        return Lent(address.value or 0, partial(self._free, address, stream))

    def _free(self, address: c_void_p, stream: int) -> None:
        with self._driver.despite_capture():
            self._driver.call("MemFreeAsync", address, c_void_p(stream))

    def _create_pool(self) -> c_void_p:
        """The device's default pool gives all back at each synchronisation, and its settings are the program's."""
        with self._lock:
            if not self._pool:
                pool = self._driver.handle(
                    "MemPoolCreate", _POOL_PROPERTIES.pack(_PINNED, 0, _ON_DEVICE, self._ordinal)
                )
                self._driver.call("MemPoolSetAttribute", pool, _RELEASE_THRESHOLD, byref(c_uint64(KEPT_BYTES)))
                self._pool = pool
            return self._pool


class _Buffer(NamedTuple):
    size: int
    address: int
    done: c_void_p
    """An event that follows its last use."""


class Buffers:
    """Plain allocations that are used again. HIP's stream-ordered allocator is reported to lose stores on Radeons."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._lock = threading.Lock()
        self._idle: list[tuple[_Buffer, int]] = []
        """Each has the stream that used it last."""
        self._of_graphs: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        """Sizes and addresses, by capture and stream. They are never freed, since a graph may run at any time."""

    def lend(self, size: int, stream: int) -> Lent:
        with self._driver.despite_capture(), self._lock:
            if capture := self._driver.capture_id(stream):
                kept = self._of_graphs[capture, stream]
                number = next((n for n, each in enumerate(kept) if each[0] >= size), None)
                taken = (size, self._allocate(size)) if number is None else kept.pop(number)
                return Lent(taken[1], partial(kept.append, taken))
            for number, (buffer, last_stream) in enumerate(self._idle):
                if buffer.size >= size and (last_stream == stream or self._is_done(buffer)):
                    # One handle can name several streams, over time or in different threads.
                    self._driver.call("StreamWaitEvent", c_void_p(stream), buffer.done, 0)
                    del self._idle[number]
                    break
            else:
                self._trim(KEPT_BYTES - size)
                buffer = _Buffer(size, self._allocate(size), self._driver.handle("EventCreate", EVENT_WITHOUT_TIMING))
        return Lent(buffer.address, partial(self._keep, buffer, stream))

    def _keep(self, buffer: _Buffer, stream: int) -> None:
        self._driver.call("EventRecord", buffer.done, c_void_p(stream))
        with self._lock:
            self._idle.append((buffer, stream))
            self._idle.sort(key=lambda each: each[0].size)

    def _allocate(self, size: int) -> int:
        return self._driver.handle("MemAlloc", c_size_t(size)).value or 0

    def _is_done(self, buffer: _Buffer) -> bool:
        with suppress(DriverError):
            self._driver.call("EventQuery", buffer.done)
            return True
        return False

    def _trim(self, most_bytes: int) -> None:
        """Frees the smallest first. HIP's free waits for the device's work."""
        while self._idle and sum(buffer.size for buffer, _ in self._idle) > most_bytes:
            buffer, _ = self._idle.pop(0)
            self._driver.call("MemFree", c_void_p(buffer.address))
            self._driver.call("EventDestroy", buffer.done)
