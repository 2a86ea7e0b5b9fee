"""The device's memory and clock, through the driver that launches the kernels."""

from __future__ import annotations

from collections.abc import Callable, Collection
from ctypes import byref, c_float, c_size_t, c_void_p
from typing import TYPE_CHECKING

from kbake.launch.devices import find_device
from kbake.tune.outcome import Device

if TYPE_CHECKING:
    from kbake.tune.script import Array


class Gpu:
    """The first visible device, for the calling thread. Addresses are integers, and host data contiguous NumPy arrays.

    Everything goes to the default stream.
    """

    def __init__(self, vendors: Collection[str] = ("amd", "nvidia")) -> None:
        found = find_device(vendors, 0)
        self._driver = driver = found.driver
        self.device = Device(found.name, found.arch, found.num_cu)
        driver.enter_device(0)
        self._start, self._end = driver.handle("EventCreate", 0), driver.handle("EventCreate", 0)

    def allocate(self, size: int, fill: int) -> int:
        address = self._driver.handle("MemAlloc", c_size_t(size))
        self._driver.call("MemsetD8", address, fill, c_size_t(size))
        return address.value or 0

    def free(self, address: int) -> None:
        self._driver.call("MemFree", c_void_p(address))

    def upload(self, address: int, array: Array) -> None:
        self._driver.call("MemcpyHtoD", c_void_p(address), c_void_p(array.ctypes.data), c_size_t(array.nbytes))

    def download(self, address: int, array: Array) -> None:
        """Waits for the kernels before it, and raises if one of them failed."""
        self._driver.call("MemcpyDtoH", c_void_p(array.ctypes.data), c_void_p(address), c_size_t(array.nbytes))

    def time(self, launch: Callable[[], None], runs: int) -> float:
        """Milliseconds for one launch, as the mean of `runs` between two device events."""
        self._driver.call("EventRecord", self._start, None)
        for _ in range(runs):
            launch()
        self._driver.call("EventRecord", self._end, None)
        self._driver.call("EventSynchronize", self._end)
        self._driver.call("EventElapsedTime", byref(elapsed := c_float()), self._start, self._end)
        return elapsed.value / runs
