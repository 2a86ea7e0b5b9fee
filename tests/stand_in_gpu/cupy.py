"""As much of CuPy as the tuner uses, on the CPU: a 132-SM sm_90 device that knows the library's GEMM.

Its clock is simulated: a launch takes 1 ms plus 0.1 ms for each doubling between its workgroup count and 16.
STAND_IN_FAULTS maps a split count to a misdeed; STAND_IN_LOG names a file for each candidate's launch.
"""

import ctypes
import json
import math
import os
import time
from types import SimpleNamespace

import numpy

FAULTS = json.loads(os.environ.get("STAND_IN_FAULTS", "{}"))
memory = {}
state = SimpleNamespace(clock=0.0, broken=False)


def malloc(size):
    block = ctypes.create_string_buffer(size)
    memory[ctypes.addressof(block)] = block
    return ctypes.addressof(block)


def memcpy(to, source, size, kind):
    if state.broken:
        raise RuntimeError("cudaErrorIllegalAddress: an illegal memory access was encountered")
    ctypes.memmove(to, source, size)


def floats(address, *shape):
    return numpy.frombuffer(memory[int(address)], numpy.float32, math.prod(shape)).reshape(shape)


def gemm(a, b, c, workspace, m, n, k, splits):
    fault = FAULTS.get(str(splits))
    if log := os.environ.get("STAND_IN_LOG"):
        with open(log, "a") as file:
            print(os.getpid(), m, splits, file=file)
    if fault == "hang":
        time.sleep(600)
    if fault == "die":
        os.kill(os.getpid(), 9)
    state.broken |= fault == "fault"
    if fault == "idle":
        return
    out = floats(c, 1, m, n) if splits == 1 else floats(workspace, splits, m, n)
    for plane, part in zip(out, numpy.array_split(numpy.arange(k), splits), strict=True):
        plane[:] = floats(a, m, k)[:, part] @ floats(b, k, n)[part]
    if fault == "wrong":
        out[0, -1, -1] += 1
    if fault == "overrun":
        floats(workspace, out.size + 1)[-1] = 0
    if fault == "clobber":
        floats(a, m, k)[:] = floats(c, m, n)[:] = out[:] = 0


def reduce(workspace, c, m, n, splits):
    floats(c, m, n)[:] = floats(workspace, splits, m, n).sum(axis=0)


class Module:
    def load(self, code):
        assert code.startswith(b"\x7fELF")
        self.ran = False

    def get_function(self, name):
        def launch(grid, block, arguments, shared_bytes):
            if not self.ran:  # later launches are only timed
                self.ran = True
                {"gemm": gemm, "reduce": reduce}[name](*(each.item() for each in arguments))
            if name == "gemm" and str(grid[1]) not in FAULTS:
                state.clock += 1 + abs(math.log2(grid[0] * grid[1] / 16)) / 10

        return launch


class Event:
    def record(self):
        self.moment = state.clock

    def synchronize(self):
        pass


cuda = SimpleNamespace(
    Module=Module,
    Event=Event,
    get_elapsed_time=lambda start, end: end.moment - start.moment,
    runtime=SimpleNamespace(
        is_hip=False,
        getDeviceProperties=lambda n: {"name": b"Stand-in", "major": 9, "minor": 0, "multiProcessorCount": 132},
        deviceSynchronize=lambda: None,
        malloc=malloc,
        free=memory.pop,
        memset=ctypes.memset,
        memcpy=memcpy,
        memcpyHostToDevice=1,
        memcpyDeviceToHost=2,
    ),
)
