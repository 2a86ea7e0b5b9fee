"""AMD's real HIP runtime, in a process that has driver.c preloaded. `hip_runtime.py` starts such a process.

A thread takes the place of the GPU's command processor. It runs no kernel: it does the copies with which the runtime
uploads code, and records every other dispatch.
"""

import ctypes
import os
import struct
import threading
import time
from typing import NamedTuple

# hsa_kernel_dispatch_packet_t. Every kind of packet has its type in the first byte, and its signal in the last eight.
PACKET = struct.Struct("<B3x3H2x3III8xQ8xQ")
INVALID, DISPATCH = 1, 2
SIGNAL_VALUE = 8  # the offset in amd_signal_t
MOST_QUEUES = 64
ARGUMENT_BYTES_KEPT = 256


class HipError(Exception):
    """Its text is the function and HIP's name for the status."""


class Dispatch(NamedTuple):
    block: tuple[int, int, int]
    work_items: tuple[int, int, int]
    lds_bytes: int
    arguments: bytes
    """The start of the argument buffer."""


class Queue(ctypes.Structure):
    _fields_ = (
        ("ring", ctypes.c_uint64),
        ("ring_bytes", ctypes.c_uint64),
        ("read_index", ctypes.POINTER(ctypes.c_uint64)),
        ("write_index", ctypes.POINTER(ctypes.c_uint64)),
    )


class Gpu:
    def __init__(self):
        self.dispatches = []
        self.is_paused = False
        """Whether the kernels of a program wait, so that their streams stay busy."""
        self._queue = ctypes.CDLL(None).stand_in_queue
        self._queue.restype = ctypes.POINTER(Queue)
        threading.Thread(target=self._process_queues, daemon=True).start()
        self._hip = ctypes.CDLL(os.environ["STAND_IN_HIP"])
        self._hip.hipGetErrorName.restype = ctypes.c_char_p
        self.call("hipInit", 0)

    def call(self, name, *arguments):
        if status := getattr(self._hip, name)(*arguments):
            raise HipError(f"{name}: {self._hip.hipGetErrorName(status).decode()}")

    def load(self, code):
        self.call("hipModuleLoadData", ctypes.byref(module := ctypes.c_void_p()), code)
        return module

    def function(self, module, entry):
        self.call("hipModuleGetFunction", ctypes.byref(function := ctypes.c_void_p()), module, entry.encode())
        return function

    def attribute(self, function, number):
        """`number` is a hipFunction_attribute."""
        self.call("hipFuncGetAttribute", ctypes.byref(value := ctypes.c_int()), number, function)
        return value.value

    def launch(self, function, grid, block, shared_bytes, values):
        """Gives HIP each argument's bytes on their own, so that it lays them out. Returns what reached the queue."""
        buffers = [ctypes.create_string_buffer(value) for value in values]
        pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        sizes = [*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3]]
        self.call("hipModuleLaunchKernel", function, *sizes, shared_bytes, None, pointers, None)
        self.call("hipDeviceSynchronize")
        return self.dispatches[-1]

    def _process_queues(self):
        while True:
            for queue in filter(None, map(self._queue, range(MOST_QUEUES))):
                while self._process_packet(queue.contents):
                    pass
            time.sleep(0.001)

    def _process_packet(self, queue):
        """Tells whether there was one."""
        if queue.read_index[0] >= queue.write_index[0]:
            return False
        address = queue.ring + queue.read_index[0] * PACKET.size % queue.ring_bytes
        header = ctypes.c_uint8.from_address(address)
        if header.value == INVALID:  # the runtime has reserved it, and writes the header last
            return False
        kind, *sizes, _, lds_bytes, arguments, signal = PACKET.unpack(ctypes.string_at(address, PACKET.size))
        if kind == DISPATCH:
            given = ctypes.string_at(arguments, ARGUMENT_BYTES_KEPT) if arguments else b""
            if not (given and _copy(given)):
                if self.is_paused:
                    return False
                self.dispatches.append(Dispatch(tuple(sizes[:3]), tuple(sizes[3:]), lds_bytes, given))
        header.value = INVALID
        queue.read_index[0] += 1
        if signal:
            ctypes.c_int64.from_address(signal + SIGNAL_VALUE).value -= 1
        return True


def _copy(arguments):
    """Does a copy if these are the arguments of the runtime's copying kernel.

    That takes a source and a destination for the start of each of four phases, and for the end.
    """
    addresses = struct.unpack_from("<10Q", arguments)
    sources, destinations = addresses[::2], addresses[1::2]
    distances = {destination - source for source, destination in zip(sources, destinations, strict=True)}
    if len(distances) > 1 or 0 in distances or not sources[0] or list(sources) != sorted(sources):
        return False
    ctypes.memmove(destinations[0], sources[0], sources[-1] - sources[0])
    return True
