"""Reads an array through DLPack. The array keeps its memory, and each capsule frees itself."""

import ctypes
import struct
from typing import Any, NamedTuple

from kbake.launch.layout import Layout
from kbake.launch.streams import LEGACY_STREAM
from kbake.model.errors import KbakeError

# DLTensor, and the values of DLDeviceType and DLDataTypeCode.
_TENSOR = struct.Struct("PiiiBBHPPQ")
_CUDA, _ROCM, _CUDA_MANAGED = 2, 10, 13
_WITH_BITS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_WHOLE = {6: "bool", 10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2", 13: "float8_e5m2fnuz"}
_NO_STREAM = -1
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Described(NamedTuple):
    address: int
    layout: Layout
    dtype: str
    """The type of the elements, as NumPy or PyTorch would name it."""


def describe(value: Any) -> Described | None:
    """The result is None for an array that is on no GPU."""
    try:
        if value.__dlpack_device__()[0] not in (_CUDA, _ROCM, _CUDA_MANAGED):
            return None
        capsule = value.__dlpack__(stream=_NO_STREAM)
        tensor = ctypes.string_at(_capsule_pointer(capsule, b"dltensor"), _TENSOR.size)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise KbakeError(f"cannot be read through DLPack ({error}); give its address") from None
    data, _, _, dimensions, code, bits, lanes, shape, strides, offset = _TENSOR.unpack(tensor)
    item_bytes, numbers = -(-bits * lanes // 8), ctypes.c_int64 * dimensions
    lengths = list(numbers.from_address(shape)) if dimensions else []
    steps = [each * item_bytes for each in numbers.from_address(strides)] if strides else None
    dtype = _WHOLE.get(code) or (f"{_WITH_BITS[code]}{bits}" if code in _WITH_BITS else f"DLPack's type {code}")
    return Described(data + offset, Layout(lengths, steps, item_bytes), dtype)


def make_ready(value: Any, stream: int) -> None:
    """A producer that is told the consumer's stream makes that wait for the array."""
    value.__dlpack__(stream=stream or (0 if value.__dlpack_device__()[0] == _ROCM else LEGACY_STREAM))
