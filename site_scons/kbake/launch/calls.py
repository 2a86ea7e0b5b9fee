"""The driver calls that launch one solution, made ready once so that a launch only fills in the caller's values."""

import struct
from collections.abc import Sequence
from ctypes import addressof, c_void_p, create_string_buffer
from itertools import accumulate

from kbake.launch.driver import Driver
from kbake.launch.scalars import integer_bytes
from kbake.model.kernel import Kernel, KernelArgument
from kbake.model.object_info import in_three_dimensions

_ALIGNMENT = 8


def supplied(arg: KernelArgument) -> KernelArgument:
    """An argument without its place. Kernels whose arguments agree in this share one value."""
    return arg._replace(offset=0)


class Calls:
    """The driver copies the arguments during a call, so these can be used again at once, but by one thread at a time.

    It is given the address of each argument, and lays them out itself. HIP then adds AMD's hidden arguments too.
    """

    def __init__(
        self, driver: Driver, kernels: Sequence[Kernel], functions: Sequence[c_void_p], inputs: Sequence[KernelArgument]
    ) -> None:
        """`inputs` are the distinct arguments that are no expressions, in the order in which `layout` packs them."""
        self._driver = driver
        sizes = [-(-arg.size // _ALIGNMENT) * _ALIGNMENT for arg in inputs]
        formats = ["Q" if arg.type == "pointer" else f"{size}s" for arg, size in zip(inputs, sizes, strict=True)]
        self.layout = struct.Struct("<" + "".join(formats))
        constants = [arg for kernel in kernels for arg in kernel.args or () if arg.value is not None]
        fixed = b"".join([integer_bytes(arg.value or 0, _ALIGNMENT) for arg in constants])
        self.values = create_string_buffer(bytes(self.layout.size) + fixed)
        starts = accumulate([*sizes, *[_ALIGNMENT] * len(constants)], initial=addressof(self.values))
        places = dict(zip([*inputs, *map(supplied, constants)], starts, strict=False))
        self.stream = c_void_p()
        self._launches: list[tuple[object, ...]] = []
        """The arguments of cuLaunchKernel or hipModuleLaunchKernel, for each kernel that has any work."""
        for kernel, function in zip(kernels, functions, strict=True):
            addresses = [places[supplied(arg)] for arg in kernel.args or ()]
            grid, block = in_three_dimensions(kernel.grid or ()), in_three_dimensions(kernel.block or ())
            parameters = (c_void_p * len(addresses))(*addresses)
            if 0 not in grid:
                self._launches.append((function, *grid, *block, kernel.shared_bytes, self.stream, parameters, None))

    def run(self) -> None:
        for launch in self._launches:
            if status := self._driver.launch_kernel(*launch):
                raise self._driver.error("LaunchKernel", status)
