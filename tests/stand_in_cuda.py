"""As much of NVIDIA's driver as launching and tuning use, on the CPU: two sm_90 devices of 132 and 114 SMs.

It runs no code object. It keeps the driver's rules about contexts and shared memory, and records what it is asked.
"""

import ctypes
import struct
import threading
from itertools import count
from typing import NamedTuple

INVALID_VALUE, NO_DEVICE, INVALID_CONTEXT, INVALID_HANDLE, ILLEGAL_ADDRESS = 1, 100, 201, 400, 700
ERROR_NAMES = {
    INVALID_VALUE: b"CUDA_ERROR_INVALID_VALUE",
    NO_DEVICE: b"CUDA_ERROR_NO_DEVICE",
    INVALID_CONTEXT: b"CUDA_ERROR_INVALID_CONTEXT",
    INVALID_HANDLE: b"CUDA_ERROR_INVALID_HANDLE",
    ILLEGAL_ADDRESS: b"CUDA_ERROR_ILLEGAL_ADDRESS",
}
FIRST_CONTEXT = 1 << 40
MOST_SHARED_BYTES = 232448
INTEGERS = ("flags", "status", "device", "attribute", "value", "gx", "gy", "gz", "bx", "by", "bz", "shared_bytes")
"""The parameters of 32 bits."""


class Function(NamedTuple):
    name: str
    device: int


class Launched(NamedTuple):
    name: str
    device: int
    stream: int
    grid: tuple
    block: tuple
    shared_bytes: int
    values: list


def put(address, value, kind=ctypes.c_uint64):
    kind.from_address(address).value = value


class Contexts(threading.local):
    def __init__(self):
        self.stack = []


class StandInCuda:
    """`parameters` has the ctypes types of each entry point's parameters. Each `_cuName` becomes the C function."""

    def __init__(self, parameters, static_shared_bytes=0):
        self.parameters = parameters
        self.static_shared_bytes = static_shared_bytes
        self.events = []
        self.memory = {}
        self.owners = {}
        self.clock = 0.0
        self.is_broken = False
        self.contexts = Contexts()
        self._handles = count(1 << 41)
        self._functions, self._most_dynamic, self._moments = {}, {}, {}
        for name in dir(self):
            if name.startswith("_cu"):
                self._export(name[1:], getattr(self, name))

    def _export(self, name, method):
        """Its caller sees no parameter types, as with a real library. An address passed as an `int` is cut short."""
        names = method.__code__.co_varnames[1 : method.__code__.co_argcount]
        kind = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint if n in INTEGERS else ctypes.c_uint64 for n in names])
        setattr(self, name, ctypes.cast(kind(lambda *values: method(*values) or 0), ctypes.CFUNCTYPE(ctypes.c_int)))

    @property
    def device(self):
        return self.contexts.stack[-1] - FIRST_CONTEXT if self.contexts.stack else None

    def on_launch(self, launched):
        self.events.append(launched)

    def _cuInit(self, flags):
        pass

    def _cuGetErrorName(self, status, out):
        put(out, ERROR_NAMES[status], ctypes.c_char_p)

    def _cuDeviceGetCount(self, out):
        put(out, 2, ctypes.c_int)

    def _cuDeviceGetName(self, out, size, device):
        ctypes.memmove(out, b"Stand-in\0", 9)

    def _cuDeviceGetAttribute(self, out, attribute, device):
        put(out, {16: (132, 114)[device], 75: 9, 76: 0, 97: MOST_SHARED_BYTES}[attribute], ctypes.c_int)

    def _cuDevicePrimaryCtxRetain(self, out, device):
        put(out, FIRST_CONTEXT + device)

    def _cuCtxGetCurrent(self, out):
        put(out, self.contexts.stack[-1] if self.contexts.stack else 0)

    def _cuCtxGetDevice(self, out):
        put(out, self.device, ctypes.c_int)

    def _cuCtxPushCurrent_v2(self, context):
        self.contexts.stack.append(context)

    def _cuCtxPopCurrent_v2(self, out):
        put(out, self.contexts.stack.pop())

    def _cuThreadExchangeStreamCaptureMode(self, mode):
        pass

    def _cuPointerGetAttribute(self, out, attribute, address):
        return put(out, self.owners[address], ctypes.c_int) if address in self.owners else INVALID_VALUE

    def _cuModuleLoadData(self, out, code):
        if self.device is None or ctypes.string_at(code, 4) != b"\x7fELF":
            return INVALID_CONTEXT
        self.events.append(("load", self.device))
        return put(out, next(self._handles))

    def _cuModuleGetFunction(self, out, module, name):
        put(out, handle := next(self._handles))
        self._functions[handle] = Function(ctypes.string_at(name).decode(), self.device)

    def _cuFuncGetAttribute(self, out, attribute, function):
        put(out, {1: self.static_shared_bytes}[attribute], ctypes.c_int)

    def _cuFuncSetAttribute(self, function, attribute, value):
        if attribute != 8 or value + self.static_shared_bytes > MOST_SHARED_BYTES:
            return INVALID_VALUE
        self._most_dynamic[function] = value
        return None

    def _cuLaunchKernel(self, function, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters, extra):
        name, device = self._functions[function]
        if device != self.device:
            return INVALID_HANDLE
        if shared_bytes > self._most_dynamic.get(function, (48 << 10) - self.static_shared_bytes) or not gx * gy * gz:
            return INVALID_VALUE
        kinds = self.parameters[name]
        addresses = (ctypes.c_uint64 * len(kinds)).from_address(parameters)
        found = [kind.from_address(address) for kind, address in zip(kinds, addresses, strict=True)]
        values = [bytes(each) if isinstance(each, ctypes.Structure) else each.value for each in found]
        return self.on_launch(Launched(name, device, stream, (gx, gy, gz), (bx, by, bz), shared_bytes, values))

    def _cuLaunchCooperativeKernel(self, function, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters):
        self.events.append("cooperative")
        return self._cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters, 0)

    def _cuLaunchKernelEx(self, config, function, parameters, extra):
        *sizes, stream, attributes, count = struct.unpack("<7I4xQQI", ctypes.string_at(config, 52))
        for kind, *values in struct.iter_unpack("<I4x3I52x", ctypes.string_at(attributes, 72 * count)):
            self.events.append({2: "cooperative", 4: ("cluster", *values)}[kind])
        return self._cuLaunchKernel(function, *sizes, stream, parameters, extra)

    def _cuMemAlloc_v2(self, out, size):
        block = ctypes.create_string_buffer(size)
        self.memory[ctypes.addressof(block)] = block
        put(out, ctypes.addressof(block))

    def _cuMemFree_v2(self, address):
        del self.memory[address]

    def _cuMemsetD8_v2(self, address, value, size):
        ctypes.memset(address, value, size)

    def _cuMemcpyHtoD_v2(self, to, source, size):
        ctypes.memmove(to, source, size)

    def _cuMemcpyDtoH_v2(self, to, source, size):
        ctypes.memmove(to, source, size)
        return ILLEGAL_ADDRESS if self.is_broken else 0

    def _cuMemPoolCreate(self, out, properties):
        put(out, next(self._handles))

    def _cuMemPoolSetAttribute(self, pool, attribute, value):
        pass

    def _cuMemAllocFromPoolAsync(self, out, size, pool, stream):
        put(out, address := next(self._handles) << 8)
        self.events.append(("allocate", address, size, stream))

    def _cuMemFreeAsync(self, address, stream):
        self.events.append(("free", address, stream))

    def _cuEventCreate(self, out, flags):
        put(out, next(self._handles))

    def _cuEventRecord(self, event, stream):
        self._moments[event] = (self.clock, stream)

    def _cuEventSynchronize(self, event):
        pass

    def _cuEventElapsedTime(self, out, start, end):
        put(out, self._moments[end][0] - self._moments[start][0], ctypes.c_float)

    def _cuEventDestroy_v2(self, event):
        del self._moments[event]

    def _cuStreamWaitEvent(self, stream, event, flags):
        self.events.append(("wait", stream, self._moments[event][1]))
