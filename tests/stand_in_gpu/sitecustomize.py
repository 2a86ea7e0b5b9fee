"""With this folder on Python's path, the tuner finds a stand-in for NVIDIA's driver that knows the library's GEMM.

Its clock is simulated: a launch takes 1 ms plus 0.1 ms for each doubling between its workgroup count and 16.
STAND_IN_FAULTS maps a split count to a misdeed; STAND_IN_LOG names a file for each candidate's launch.
"""

import ctypes
import json
import math
import os
import time

from stand_in_cuda import NO_DEVICE, StandInCuda

FAULTS = json.loads(os.environ.get("STAND_IN_FAULTS", "{}"))
PARAMETERS = {"gemm": [ctypes.c_uint64] * 4 + [ctypes.c_int] * 4, "reduce": [ctypes.c_uint64] * 2 + [ctypes.c_int] * 3}


class GemmCuda(StandInCuda):
    def _cuInit(self, flags):
        return NO_DEVICE if "no device" in FAULTS else 0

    def _cuMemAlloc_v2(self, out, size):
        self._ran = set()  # new buffers mean a new candidate
        super()._cuMemAlloc_v2(out, size)

    def on_launch(self, launched):
        if launched.name not in self._ran:  # later launches are only timed
            self._ran.add(launched.name)
            getattr(self, launched.name)(*launched.values)
        if launched.name == "gemm" and str(launched.grid[1]) not in FAULTS:
            self.clock += 1 + abs(math.log2(math.prod(launched.grid) / 16)) / 10

    def floats(self, address, *shape):
        import numpy  # most processes that load this file never need it

        return numpy.frombuffer(self.memory[address], numpy.float32, math.prod(shape)).reshape(shape)

    def gemm(self, a, b, c, workspace, m, n, k, splits):
        fault, floats = FAULTS.get(str(splits)), self.floats
        if log := os.environ.get("STAND_IN_LOG"):
            with open(log, "a") as file:
                print(os.getpid(), m, splits, file=file)
        if fault == "hang":
            time.sleep(600)
        if fault == "die":
            os.kill(os.getpid(), 9)
        self.is_broken |= fault == "fault"
        if fault == "idle":
            return
        out = floats(c, 1, m, n) if splits == 1 else floats(workspace, splits, m, n)
        for number, plane in enumerate(out):
            plane[:] = floats(a, m, k)[:, number::splits] @ floats(b, k, n)[number::splits]
        if fault == "wrong":
            out[0, -1, -1] += 1
        if fault == "overrun":
            floats(workspace, out.size + 1)[-1] = 0
        if fault == "clobber":
            floats(a, m, k)[:] = floats(c, m, n)[:] = out[:] = 0

    def reduce(self, workspace, c, m, n, splits):
        self.floats(c, m, n)[:] = self.floats(workspace, splits, m, n).sum(axis=0)


class Library(ctypes.CDLL):
    def __new__(cls, name, *more, **options):
        return GemmCuda(PARAMETERS) if name == "libcuda.so.1" else super().__new__(cls)


ctypes.CDLL = Library
