"""The driver calls that launch one solution, made ready once so that a launch only fills in the caller's values."""

import struct
from collections.abc import Sequence
from ctypes import Array, addressof, c_char, c_void_p, create_string_buffer
from itertools import accumulate, groupby

from kbake.launch.driver import Driver, LaunchCall
from kbake.launch.scalars import integer_bytes
from kbake.model.kernel import Kernel, KernelArgument

_ALIGNMENT = 8


def supplied(arg: KernelArgument) -> KernelArgument:
    """An argument without its place. Kernels whose arguments agree in this share one value."""
    return arg._replace(offset=0, parameter=0)


class Calls:
    """The driver copies the arguments during a call, so these can be used again at once, but by one thread at a time.

    It is given the address of each parameter, and lays them out itself. HIP then adds AMD's hidden arguments too.
    """

    def __init__(
        self, driver: Driver, kernels: Sequence[Kernel], functions: Sequence[c_void_p], inputs: Sequence[KernelArgument]
    ) -> None:
        """`inputs` are the distinct arguments that are no expressions, in the order in which `layout` packs them."""
        self._driver = driver
        sizes = [_aligned(arg.size) for arg in inputs]
        formats = ["Q" if arg.type == "pointer" else f"{size}s" for arg, size in zip(inputs, sizes, strict=True)]
        self.layout = struct.Struct("<" + "".join(formats))
        self.values = create_string_buffer(self.layout.size)
        self._starts = dict(zip(inputs, accumulate(sizes, initial=0), strict=False))
        self._buffers: list[Array[c_char]] = []
        self._copies: list[tuple[memoryview, memoryview]] = []
        """Each member of a structure that is an input, and that input in `values`."""
        self.stream = c_void_p()
        self._launches: list[LaunchCall] = []
        for kernel, function in zip(kernels, functions, strict=True):
            by_parameter = groupby(kernel.args or (), lambda arg: arg.parameter)
            addresses = [self._address(list(members)) for _, members in by_parameter]
            if 0 not in (kernel.grid or ()):
                parameters = (c_void_p * len(addresses))(*addresses)
                self._launches.append(driver.launch_call(kernel, function, self.stream, parameters))

    def run(self) -> None:
        for member, value in self._copies:
            member[:] = value
        for name, launch, arguments in self._launches:
            if status := launch(*arguments):
                raise self._driver.error(name, status)

    def _address(self, members: Sequence[KernelArgument]) -> int:
        """Where a parameter's value will lie. A structure has several members, and any other parameter one."""
        first, last = members[0], members[-1]
        if first is last and first.source != "expression":
            return addressof(self.values) + self._starts[supplied(first)]
        self._buffers.append(buffer := create_string_buffer(_aligned(last.offset + last.size - first.offset)))
        for member in members:
            place = memoryview(buffer).cast("B")[member.offset - first.offset :][: member.size]
            if member.source == "expression":
                place[:] = integer_bytes(member.value or 0, member.size)
            else:
                value = memoryview(self.values).cast("B")[self._starts[supplied(member)] :][: member.size]
                self._copies.append((place, value))
        return addressof(buffer)


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
