"""The GPUs that this process has opened, each with the modules that are loaded on it.

These belong to the process, as the drivers' own state does. A module is never unloaded, because a captured graph may
launch its kernels long after the solution and its library are gone.
"""

import re
import threading
from collections.abc import Collection
from contextlib import suppress
from ctypes import c_void_p
from math import prod
from numbers import Integral
from typing import NamedTuple

from kbake.launch.cuda import CudaDriver
from kbake.launch.driver import Driver, DriverError
from kbake.launch.hip import HipDriver, loaded_runtime
from kbake.launch.workspaces import Buffers, Pool
from kbake.model.errors import KbakeError, brief
from kbake.model.kernel import Kernel

_PORTABLE_CLUSTER, _ALLOW_LARGE_CLUSTERS = 8, 14
_DEVICE_NAME = re.compile(r"cuda(?::([0-9]{1,9}))?")


class _Module(NamedTuple):
    handle: c_void_p
    functions: dict[str, c_void_p]


class OpenDevice:
    """Opening one makes no context. The methods need the device to be the calling thread's."""

    def __init__(self, driver: Driver, ordinal: int) -> None:
        self.driver = driver
        self.ordinal = ordinal
        self.arch = driver.target_id(ordinal)
        self.name = ""
        with suppress(DriverError):  # the name only ranks tuning rows, so a launch does without it
            self.name = driver.device_name(ordinal)
        self.num_cu = driver.multiprocessor_count(ordinal)
        self._lock = threading.Lock()
        self._modules: dict[bytes, _Module] = {}
        """The loaded modules, by their code, which is thus kept too: HIP may read it again after loading."""
        self.workspaces = Pool(driver, ordinal) if isinstance(driver, CudaDriver) else Buffers(driver)

    def function(self, kernel: Kernel, entry: str) -> c_void_p:
        """The kernel's function, ready for a launch with its `shared_bytes`."""
        driver = self.driver
        with driver.despite_capture(), self._lock:
            if not (module := self._modules.get(kernel.code)):
                module = self._modules[kernel.code] = _Module(driver.handle("ModuleLoadData", kernel.code), {})
            if entry not in module.functions:
                module.functions[entry] = driver.handle("ModuleGetFunction", module.handle, entry.encode())
            if kernel.shared_bytes:
                driver.allow_shared_bytes(self.ordinal, module.functions[entry], kernel.shared_bytes)
            if prod(kernel.cluster) > _PORTABLE_CLUSTER and isinstance(driver, CudaDriver):
                driver.call("FuncSetAttribute", module.functions[entry], _ALLOW_LARGE_CLUSTERS, 1)
            return module.functions[entry]


# Two threads may both make a value, and `setdefault` then gives both the same one.
_drivers: dict[str, Driver] = {}
_devices: dict[tuple[str, int], OpenDevice] = {}


def open_driver(vendor: str) -> Driver:
    return _drivers.get(vendor) or _drivers.setdefault(vendor, CudaDriver() if vendor == "nvidia" else HipDriver())


def open_device(vendor: str, ordinal: int) -> OpenDevice:
    if device := _devices.get((vendor, ordinal)):
        return device
    driver = open_driver(vendor)
    if not 0 <= ordinal < driver.device_count:
        raise DriverError(f"the {vendor.upper()} devices are numbered 0 to {driver.device_count - 1}")
    return _devices.setdefault((vendor, ordinal), OpenDevice(driver, ordinal))


def find_device(vendors: Collection[str], ordinal: int | None) -> OpenDevice:
    """The device of the first vendor that has one; for None, the calling thread's. HIP comes first if it is in use."""
    prefers_amd = len(vendors) > 1 and "nvidia" not in _drivers and ("amd" in _drivers or loaded_runtime())
    reasons = []
    for vendor in sorted(vendors, reverse=not prefers_amd):
        try:
            return open_device(vendor, open_driver(vendor).current_device() if ordinal is None else ordinal)
        except DriverError as error:
            reasons.append(str(error))
    raise KbakeError(f"found no usable GPU {ordinal or 0} of this package's vendor: {'; and '.join(reasons)}")


def device_ordinal(device: object) -> int | None:
    """The number of a device that is given as a number, as PyTorch's or CuPy's object, or as text such as "cuda:1".

    It is None for a plain "cuda", which stands for the calling thread's device.
    """
    if named := _DEVICE_NAME.fullmatch(str(device)):
        return int(named[1]) if named[1] else None
    number = getattr(device, "id", device)
    if isinstance(number, Integral) and not isinstance(number, bool):
        return int(number)
    raise KbakeError(f"device={brief(device)} is not a GPU; give its number, or a tensor's device")
