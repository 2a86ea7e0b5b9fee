"""Finds the memory behind whatever a caller gives for a pointer. No framework is imported here: only recognised.

A `KbakeError` of this module is the end of a sentence that starts with the argument's name.
"""

import re
import sys
from collections.abc import Callable, Hashable
from ctypes import c_void_p
from functools import lru_cache, partial
from numbers import Integral
from typing import Any

from kbake.launch import dlpack
from kbake.launch.devices import open_driver
from kbake.launch.layout import Layout
from kbake.launch.streams import LEGACY_STREAM, cupy_stream, stream_handle, torch_stream
from kbake.launch.workspaces import Lent
from kbake.model.elements import ELEMENT_BYTES
from kbake.model.errors import KbakeError, brief

_ON_HOST = "is in the host's memory; copy it to the GPU"
_NOT_CONTIGUOUS = "is not contiguous; give a contiguous copy, or list it in `strided` if the kernel knows its strides"


class Address:
    """A bare address, and the base of the other kinds, which know more."""

    is_foreign = False
    """Whether its framework is unknown. Then only the driver can tell its device, and each value has its own stream."""

    def locate(self, value: Any, strided: bool) -> tuple[int, int | None]:
        """The address, and the number of its device if the value tells it."""
        address = int((value.value if isinstance(value, c_void_p) else value) or 0)
        if not 0 <= address < 1 << 64:
            raise KbakeError(f"is {address}, which is no address")
        return address, None

    def dtype(self, value: Any) -> Hashable:
        """The framework's own value for the type of the elements."""
        return None

    def size(self, value: Any) -> int | None:
        """The bytes from the array's lowest element to the end of its highest."""
        return None

    def named_stream(self, value: Any) -> int | None:
        """The stream that may still be writing to a foreign array, if it names one."""
        return None

    def make_ready(self, value: Any, stream: int) -> None:
        """Makes the stream wait for whatever writes to a foreign array that names no stream."""

    def current_stream(self, ordinal: int) -> int | None:
        """The current stream of the framework, for this thread and the device."""
        return None

    def allocate(self, size: int, ordinal: int, stream: int) -> Lent | None:
        """Memory from the framework's own allocator, for the stream's next work."""
        return None


class _TorchTensor(Address):
    def locate(self, value: Any, strided: bool) -> tuple[int, int | None]:
        if not value.is_cuda:
            raise KbakeError(_ON_HOST)
        try:
            if value.is_contiguous() or strided:
                return value.data_ptr(), value.get_device()
        except RuntimeError:  # a sparse tensor has no single buffer
            pass
        raise KbakeError(_NOT_CONTIGUOUS)

    def dtype(self, value: Any) -> Any:
        return value.dtype

    def size(self, value: Any) -> int:
        item_bytes = int(value.element_size())
        if value.is_contiguous():
            return int(value.numel()) * item_bytes
        return Layout(value.shape, [stride * item_bytes for stride in value.stride()], item_bytes).span

    def allocate(self, size: int, ordinal: int, stream: int) -> Lent:
        cuda = sys.modules["torch"].cuda
        address = cuda.caching_allocator_alloc(size, ordinal, stream)
        return Lent(address, partial(cuda.caching_allocator_delete, address))

    def current_stream(self, ordinal: int) -> int:
        return torch_stream(ordinal)


class _CupyArray(Address):
    """These have the array interface too, but it is slow to make, and names no device."""

    def locate(self, value: Any, strided: bool) -> tuple[int, int | None]:
        if not (value.flags.c_contiguous or strided):
            raise KbakeError(_NOT_CONTIGUOUS)
        return value.data.ptr, value.data.device_id if value.size else None

    def dtype(self, value: Any) -> Any:
        return value.dtype

    def size(self, value: Any) -> int:
        return (
            int(value.nbytes) if value.flags.c_contiguous else Layout(value.shape, value.strides, value.itemsize).span
        )

    def allocate(self, size: int, ordinal: int, stream: int) -> Lent | None:
        """CuPy's pool knows only the current stream, and nothing of a graph's needs."""
        cuda = sys.modules["cupy"].cuda
        if stream != cupy_stream(ordinal) or open_driver("amd").capture_id(stream):
            return None
        held = [cuda.alloc(size)]
        return Lent(held[0].ptr, held.clear)

    def current_stream(self, ordinal: int) -> int:
        return cupy_stream(ordinal)


class _ArrayInterface(Address):
    """Anything with `__cuda_array_interface__`."""

    is_foreign = True

    def locate(self, value: Any, strided: bool) -> tuple[int, int | None]:
        try:
            interface = value.__cuda_array_interface__
        except (AttributeError, RuntimeError, TypeError):  # JAX and others raise these for an array on the host
            if hasattr(value, "__array__") or hasattr(value, "__len__"):
                raise KbakeError(f"(a {type(value).__name__}) {_ON_HOST}") from None
            raise KbakeError(f"is {brief(value)}; give an array on the GPU, or an address") from None
        try:
            (address, _), is_contiguous = interface["data"], _layout(interface).is_contiguous
            located = super().locate(address, strided)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise KbakeError(f"has a faulty __cuda_array_interface__: {brief(interface)}") from None
        if not (is_contiguous or strided):
            raise KbakeError(_NOT_CONTIGUOUS)
        return located

    def dtype(self, value: Any) -> Hashable:
        return str(value.__cuda_array_interface__.get("typestr"))

    def size(self, value: Any) -> int:
        return _layout(value.__cuda_array_interface__).span

    def named_stream(self, value: Any) -> int | None:
        stream = value.__cuda_array_interface__.get("stream")
        return None if stream is None else 0 if stream == LEGACY_STREAM else stream_handle(stream)


class _Dlpack(Address):
    """Anything with `__dlpack__` that is none of the other kinds."""

    is_foreign = True

    def locate(self, value: Any, strided: bool) -> tuple[int, int | None]:
        if not (array := dlpack.describe(value)):
            raise KbakeError(f"(a {type(value).__name__}) {_ON_HOST}")
        if not (array.layout.is_contiguous or strided):
            raise KbakeError(_NOT_CONTIGUOUS)
        return array.address, None

    def dtype(self, value: Any) -> Hashable:
        return (array := dlpack.describe(value)) and array.dtype

    def size(self, value: Any) -> int | None:
        return array.layout.span if (array := dlpack.describe(value)) else None

    def make_ready(self, value: Any, stream: int) -> None:
        dlpack.make_ready(value, stream)


def _kind_of(value_type: type) -> Address:
    if value_type is not bool and issubclass(value_type, Integral | c_void_p | None):
        return Address()
    for module, name, kind in (("torch", "Tensor", _TorchTensor), ("cupy", "ndarray", _CupyArray)):
        if issubclass(value_type, getattr(sys.modules.get(module), name, ())):
            return kind()
    only_dlpack = hasattr(value_type, "__dlpack__") and not hasattr(value_type, "__cuda_array_interface__")
    return _Dlpack() if only_dlpack else _ArrayInterface()


kind_of: Callable[[type], Address] = lru_cache(maxsize=64)(_kind_of)


@lru_cache(maxsize=256)
def element_fault(dtype: Hashable, element: str) -> str | None:
    """`dtype` is PyTorch's, NumPy's, or the array interface's text. Complex numbers count as pairs of floats."""
    spelt = str(dtype).removeprefix("torch.")
    if code := re.fullmatch(r"[<|=]([biufcV])([0-9]+)", spelt):
        bits = 8 * int(code[2])
        if code[1] == "V":  # a structure, or a type that the interface has no code for
            is_right = bits > 16 or (bits == 8 * ELEMENT_BYTES.get(element, 0) and element.startswith(("bf", "f8")))
            return None if is_right else f"has elements of {code[2]} bytes, and the kernel takes {element}; convert it"
        spelt = "bool" if code[1] == "b" else f"{code[1]}{bits}"
    spelt = re.sub(r"loat|(?<=u)int|(?<=^i)nt|omplex|_", "", spelt)
    found = {"c32": "f16", "c64": "f32", "c128": "f64"}.get(spelt, spelt)
    if dtype is None or found == element or getattr(dtype, "names", None):
        return None
    return f"has elements of {spelt}, and the kernel takes {element}; convert it, or give its address"


def _layout(interface: Any) -> Layout:
    return Layout(interface["shape"], interface.get("strides"), int(interface["typestr"][2:].partition("[")[0]))
