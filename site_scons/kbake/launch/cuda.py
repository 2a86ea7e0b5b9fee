"""NVIDIA's driver. Everything happens in a device's primary context, which is the one that PyTorch and CuPy use."""

import struct
from ctypes import CDLL, addressof, byref, c_char_p, c_void_p, create_string_buffer
from types import MappingProxyType

from kbake.launch.driver import Driver, DriverError, LaunchCall
from kbake.model.kernel import Kernel
from kbake.model.object_info import in_three_dimensions

# CUdevice_attribute and CUfunction_attribute.
_MAJOR, _MINOR, _MOST_SHARED_BYTES = 75, 76, 97
_STATIC_SHARED_BYTES, _MOST_DYNAMIC_SHARED_BYTES = 1, 8
_SHARED_BYTES_WITHOUT_ASKING = 48 << 10
# CUlaunchConfig, CUlaunchAttribute, and two values of CUlaunchAttributeID.
_LAUNCH_CONFIG, _LAUNCH_ATTRIBUTE = struct.Struct("7I2PI4x"), struct.Struct("I4x3I52x")
_COOPERATIVE, _CLUSTER = 2, 4
_IN_SECOND_VERSION = (
    *("CtxPushCurrent", "CtxPopCurrent", "EventDestroy"),
    *("MemAlloc", "MemFree", "MemsetD8", "MemcpyHtoD", "MemcpyDtoH"),
)


class CudaDriver(Driver):
    _PREFIX = "cu"
    _SYMBOLS = MappingProxyType({name: f"cu{name}_v2" for name in _IN_SECOND_VERSION})
    _MULTIPROCESSOR_COUNT = 16

    def __init__(self) -> None:
        try:
            library = CDLL("libcuda.so.1")
        except OSError as error:
            raise DriverError(f"cannot load NVIDIA's driver: {error}") from None
        super().__init__(library)
        self._get_context = library.cuCtxGetCurrent
        self._contexts: dict[int, c_void_p] = {}

    def target_id(self, ordinal: int) -> str:
        return "sm_" + "".join(str(self.integer("DeviceGetAttribute", each, ordinal)) for each in (_MAJOR, _MINOR))

    def device_name(self, ordinal: int) -> str:
        self.call("DeviceGetName", name := create_string_buffer(256), len(name), ordinal)
        return name.value.decode(errors="replace")

    def current_device(self) -> int:
        return self.integer("CtxGetDevice") if self.handle("CtxGetCurrent") else 0

    def enter_device(self, ordinal: int) -> int | None:
        if not (context := self._contexts.get(ordinal)):
            context = self._contexts[ordinal] = self.handle("DevicePrimaryCtxRetain", ordinal)
        self._get_context(byref(current := c_void_p()))
        if current.value == context.value:
            return None
        self.call("CtxPushCurrent", context)
        return 0  # the driver's own stack remembers the context

    def leave_device(self, previous: int) -> None:
        self.handle("CtxPopCurrent")

    def allow_shared_bytes(self, ordinal: int, function: c_void_p, dynamic_bytes: int) -> None:
        """It asks for all that the device has, so that a smaller launch cannot lower what a larger one needs."""
        static_bytes = self.integer("FuncGetAttribute", _STATIC_SHARED_BYTES, function)
        if static_bytes + dynamic_bytes > _SHARED_BYTES_WITHOUT_ASKING:
            most = self.integer("DeviceGetAttribute", _MOST_SHARED_BYTES, ordinal)
            self.call("FuncSetAttribute", function, _MOST_DYNAMIC_SHARED_BYTES, most - static_bytes)

    def launch_call(self, kernel: Kernel, function: c_void_p, stream: c_void_p, parameters: object) -> LaunchCall:
        if not kernel.sets_cluster:
            return super().launch_call(kernel, function, stream, parameters)
        listed = [(_CLUSTER, *kernel.cluster), *[(_COOPERATIVE, 1, 0, 0)] * kernel.cooperative]
        attributes = create_string_buffer(b"".join([_LAUNCH_ATTRIBUTE.pack(*each) for each in listed]))
        sizes = (*in_three_dimensions(kernel.grid or ()), *in_three_dimensions(kernel.block or ()), kernel.shared_bytes)
        launch_with_config = self._function("LaunchKernelEx")

        def launch() -> int:
            config = _LAUNCH_CONFIG.pack(*sizes, stream.value or 0, addressof(attributes), len(listed))
            return launch_with_config(config, function, parameters, None)

        return "LaunchKernelEx", launch, ()

    def _error_name(self, status: int) -> bytes | None:
        self._library.cuGetErrorName(status, byref(name := c_char_p()))
        return name.value
