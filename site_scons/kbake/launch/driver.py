"""What the CUDA driver and the HIP runtime have in common. Their functions differ mostly in name."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from ctypes import CDLL, byref, c_int, c_uint64, c_void_p
from typing import ClassVar

from kbake.model.errors import KbakeError
from kbake.model.kernel import Kernel
from kbake.model.object_info import in_three_dimensions

# These constants have the same value in both libraries.
_POINTER_DEVICE = 9
_CAPTURE_MODE_RELAXED = 2
EVENT_WITHOUT_TIMING = 2

LaunchCall = tuple[str, Callable[..., int], tuple[object, ...]]
"""A function's name, the function, and its arguments."""


class DriverError(KbakeError):
    """A call of the GPU's library has failed."""


class Driver(ABC):
    """Functions are called by a name without the vendor's prefix: "ModuleLoadData" for `cuModuleLoadData`.

    They have no declared parameter types, which would double the cost of a launch. So a Python integer is passed as a
    C `int`, and anything wider must be given as a `ctypes` value.
    """

    _PREFIX: ClassVar[str]
    _SYMBOLS: ClassVar[Mapping[str, str]]
    """The functions whose symbol is not the prefix and the name."""
    _MULTIPROCESSOR_COUNT: ClassVar[int]

    def __init__(self, library: CDLL) -> None:
        self._library = library
        self.is_inherited = False
        """Whether this process is a fork of the one that started the driver. Neither vendor's works in such a child."""
        self.call("Init", 0)
        self.device_count = self.integer("DeviceGetCount")
        os.register_at_fork(after_in_child=lambda: setattr(self, "is_inherited", True))

    @abstractmethod
    def target_id(self, ordinal: int) -> str:
        """The device's processor, with every feature that it has."""

    @abstractmethod
    def device_name(self, ordinal: int) -> str: ...

    @abstractmethod
    def current_device(self) -> int:
        """The calling thread's device; 0 if it has chosen none."""

    @abstractmethod
    def enter_device(self, ordinal: int) -> int | None:
        """Makes the device the calling thread's. Unless it was already, the result must be given to `leave_device`."""

    @abstractmethod
    def leave_device(self, previous: int) -> None: ...

    @abstractmethod
    def allow_shared_bytes(self, ordinal: int, function: c_void_p, dynamic_bytes: int) -> None:
        """Does whatever a launch of the function with so much dynamic LDS needs."""

    @abstractmethod
    def _error_name(self, status: int) -> bytes | None: ...

    def launch_call(self, kernel: Kernel, function: c_void_p, stream: c_void_p, parameters: object) -> LaunchCall:
        """The call that launches a kernel on whichever stream `stream` then holds."""
        grid, block = in_three_dimensions(kernel.grid or ()), in_three_dimensions(kernel.block or ())
        arguments = (function, *grid, *block, kernel.shared_bytes, stream, parameters)
        name = "LaunchCooperativeKernel" if kernel.cooperative else "LaunchKernel"
        return name, self._function(name), arguments if kernel.cooperative else (*arguments, None)

    def call(self, name: str, *arguments: object) -> None:
        self.refuse_if_inherited()
        if status := self._function(name)(*arguments):
            raise self.error(name, status)

    def integer(self, name: str, *arguments: object) -> int:
        """Calls a function whose first parameter receives an `int`."""
        self.call(name, byref(result := c_int()), *arguments)
        return result.value

    def handle(self, name: str, *arguments: object) -> c_void_p:
        """Calls a function whose first parameter receives a pointer."""
        self.call(name, byref(result := c_void_p()), *arguments)
        return result

    def error(self, name: str, status: int) -> DriverError:
        words = self._error_name(status) or b"an unknown error"
        return DriverError(f"{self._symbol(name)} gave {words.decode()} ({status})")

    def refuse_if_inherited(self) -> None:
        if self.is_inherited:
            raise KbakeError(
                "this process was forked from one that had used the GPU, and so cannot; start it with 'spawn'"
            )

    def multiprocessor_count(self, ordinal: int) -> int:
        return self.integer("DeviceGetAttribute", self._MULTIPROCESSOR_COUNT, ordinal)

    def device_of(self, address: int) -> int | None:
        """The number of the address's device.

        It is None where the driver does not know, and where there is only one device to choose.
        """
        if self.device_count == 1 or not address:
            return None
        try:
            return self.integer("PointerGetAttribute", _POINTER_DEVICE, c_uint64(address))
        except DriverError:
            return None

    def order_streams(self, first: int, second: int) -> None:
        """Makes the second stream wait for the work that is in the first."""
        event = self.handle("EventCreate", EVENT_WITHOUT_TIMING)
        try:
            self.call("EventRecord", event, c_void_p(first))
            self.call("StreamWaitEvent", c_void_p(second), event, 0)
        finally:
            self.call("EventDestroy", event)

    def capture_id(self, stream: int) -> int | None:
        """The number of the stream's capture.

        It is None unless the stream is being captured into a graph. Only HIP has the function under this name.
        """
        status, number = c_int(), c_uint64()
        if stream:  # the default stream cannot be captured
            self.call("StreamGetCaptureInfo", c_void_p(stream), byref(status), byref(number))
        return number.value + 1 if status.value else None

    @contextmanager
    def despite_capture(self) -> Iterator[None]:
        """Lets this thread load and allocate during the capture of a graph, which that would otherwise end."""
        mode = c_int(_CAPTURE_MODE_RELAXED)
        self.call("ThreadExchangeStreamCaptureMode", byref(mode))
        try:
            yield
        finally:
            self.call("ThreadExchangeStreamCaptureMode", byref(mode))

    def _function(self, name: str) -> Callable[..., int]:
        try:
            function: Callable[..., int] = getattr(self._library, self._symbol(name))
        except AttributeError:
            raise DriverError(f"the GPU's library has no {self._symbol(name)}; upgrade it") from None
        return function

    def _symbol(self, name: str) -> str:
        return self._SYMBOLS.get(name) or self._PREFIX + name
