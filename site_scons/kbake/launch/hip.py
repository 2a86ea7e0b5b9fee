"""AMD's HIP runtime."""

import os
import re
from ctypes import CDLL, c_char_p, c_void_p, create_string_buffer
from pathlib import Path
from types import MappingProxyType

from kbake.launch.driver import Driver, DriverError

_LIBRARY = "libamdhip64.so"
_VERSIONS = ("", ".7", ".6", ".5")
# hipDeviceProp_t changes its layout between releases, but always starts with the name and has the target ID after it.
_PROPERTIES_BYTES, _NAME_BYTES = 16384, 256
_TARGET_ID = re.compile(rb"gfx[0-9a-f]+(?:-[a-z0-9]+)*(?::[a-z]+[+-])*(?=\0)")


class HipDriver(Driver):
    _PREFIX = "hip"
    _SYMBOLS = MappingProxyType(
        {
            "DeviceGetCount": "hipGetDeviceCount",
            "LaunchKernel": "hipModuleLaunchKernel",
            "LaunchCooperativeKernel": "hipModuleLaunchCooperativeKernel",
            "EventCreate": "hipEventCreateWithFlags",
            "MemAlloc": "hipMalloc",
            "MemFree": "hipFree",
        }
    )
    _MULTIPROCESSOR_COUNT = 63

    def __init__(self) -> None:
        library = _load_runtime()
        library.hipGetErrorName.restype = c_char_p
        super().__init__(library)

    def target_id(self, ordinal: int) -> str:
        self.call("GetDeviceProperties", properties := create_string_buffer(_PROPERTIES_BYTES), ordinal)
        if not (found := _TARGET_ID.search(properties.raw, _NAME_BYTES)):
            raise DriverError(f"HIP gives no target ID for device {ordinal}")
        return found[0].decode()

    def device_name(self, ordinal: int) -> str:
        self.call("GetDeviceProperties", properties := create_string_buffer(_PROPERTIES_BYTES), ordinal)
        return properties.value[:_NAME_BYTES].decode(errors="replace")

    def current_device(self) -> int:
        return self.integer("GetDevice")

    def enter_device(self, ordinal: int) -> int | None:
        if self.device_count == 1 or (previous := self.current_device()) == ordinal:
            return None
        self.call("SetDevice", ordinal)
        return previous

    def leave_device(self, previous: int) -> None:
        self.call("SetDevice", previous)

    def allow_shared_bytes(self, ordinal: int, function: c_void_p, dynamic_bytes: int) -> None:
        """Any launch may use all of an AMD GPU's LDS."""

    def error(self, name: str, status: int) -> DriverError:
        """HIP keeps an error until it is fetched, and a framework would take it for that of its own next call."""
        self._library.hipGetLastError()
        return super().error(name, status)

    def _error_name(self, status: int) -> bytes | None:
        name: bytes | None = self._library.hipGetErrorName(status)
        return name


def loaded_runtime() -> str | None:
    """The path of the runtime that is in this process already. PyTorch's wheels bring their own."""
    maps = Path("/proc/self/maps")
    found = re.search(rb"(?m)/.*/libamdhip64[^/\s]*$", maps.read_bytes()) if maps.exists() else None
    return os.fsdecode(found[0]) if found else None


def _load_runtime() -> CDLL:
    """A second runtime would not know the first one's memory and streams, so one that is loaded comes first."""
    rocm = os.environ.get("ROCM_PATH")
    folders = [*([f"{rocm}/lib/"] if rocm else []), "", "/opt/rocm/lib/"]
    installed = [f"{folder}{_LIBRARY}{version}" for folder in folders for version in _VERSIONS]
    reasons = []
    for path in [loaded] if (loaded := loaded_runtime()) else installed:
        try:
            return CDLL(path)
        except OSError as error:
            reasons.append(error)
    raise DriverError(f"cannot load the HIP runtime: {reasons[0]}; ROCM_PATH can name its ROCm folder")
