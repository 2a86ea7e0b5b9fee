"""The device, through CuPy. Only the runtime's own calls are used, so CuPy compiles nothing either."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from kbake.model.errors import KbakeError
from kbake.model.solution import Kernel
from kbake.tune.outcome import Device

if TYPE_CHECKING:
    from kbake.tune.script import Array

_SHARED_BYTES_WITHOUT_ASKING = 48 << 10


class Gpu:
    """The first visible device. Addresses are integers, and host data are contiguous NumPy arrays."""

    def __init__(self) -> None:
        try:
            self._cuda = import_module("cupy").cuda
        except ImportError as error:
            reason = str(error).strip(" =\n").partition("\n")[0]
            raise KbakeError(f"tuning needs CuPy ({reason}); install kbake's `tune` extra") from None
        self._runtime = runtime = self._cuda.runtime
        try:
            about = runtime.getDeviceProperties(0)
            runtime.deviceSynchronize()
        except RuntimeError as error:
            raise KbakeError(f"found no usable GPU ({error}); tune on a machine that has one") from None
        arch = about["gcnArchName"].decode() if runtime.is_hip else f"sm_{about['major']}{about['minor']}"
        self.device = Device(about["name"].decode(), arch, about["multiProcessorCount"])

    def allocate(self, size: int, fill: int) -> int:
        address: int = self._runtime.malloc(size)
        self._runtime.memset(address, fill, size)
        return address

    def free(self, address: int) -> None:
        self._runtime.free(address)

    def upload(self, address: int, array: Array) -> None:
        self._runtime.memcpy(address, array.ctypes.data, array.nbytes, self._runtime.memcpyHostToDevice)

    def download(self, address: int, array: Array) -> None:
        """Waits for the kernels before it, and raises if one of them failed."""
        self._runtime.memcpy(array.ctypes.data, address, array.nbytes, self._runtime.memcpyDeviceToHost)

    def load(self, kernel: Kernel, arguments: Sequence[object]) -> Callable[[], None]:
        """A function that launches the kernel."""
        module = self._cuda.Module()
        module.load(kernel.code)
        function = module.get_function(kernel.entry)
        if kernel.shared_bytes > _SHARED_BYTES_WITHOUT_ASKING and not self._runtime.is_hip:
            driver = self._cuda.driver
            attribute = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            driver.funcSetAttribute(function.ptr, attribute, kernel.shared_bytes)
        launch = (kernel.grid, kernel.block, tuple(arguments), kernel.shared_bytes)
        return lambda: function(*launch)

    def time(self, launches: Sequence[Callable[[], None]], runs: int) -> float:
        """Milliseconds for one run of the launches, as the mean of `runs` between two device events."""
        start, end = self._cuda.Event(), self._cuda.Event()
        start.record()
        for launch in [*launches] * runs:
            launch()
        end.record()
        end.synchronize()
        return float(self._cuda.get_elapsed_time(start, end)) / runs
