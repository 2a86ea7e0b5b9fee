"""Turns a caller's value into the bytes of an argument that is not a pointer."""

import struct
from math import isinf, isnan
from numbers import Real
from typing import Any

from kbake.model.arguments import INTEGER_TYPES, divisor_fault, size_fault
from kbake.model.errors import KbakeError, brief
from kbake.model.kernel import KernelArgument

_FLOAT_FORMATS = {2: "<e", 4: "<f", 8: "<d"}
_BFLOAT_NAN, _BFLOAT_EXPONENT = 0x7FC0, 0x7F80


def scalar_bytes(value: Any, arg: KernelArgument) -> bytes:
    """A `KbakeError` is the end of a sentence that starts with the argument's name."""
    if arg.type in INTEGER_TYPES:
        return _integer(value, arg)
    if arg.type in ("float", "bfloat"):
        return _float(value, arg)
    try:
        data = memoryview(value).tobytes()
    except TypeError:
        raise KbakeError(f"is {brief(value)}; give {arg.size} bytes, or a ctypes structure of that size") from None
    if len(data) != arg.size:
        raise KbakeError(f"has {len(data)} bytes, and the kernel takes {arg.size}")
    return data


def integer_bytes(number: int, size: int) -> bytes:
    """The integer's bytes in two's complement."""
    return (number % (1 << 8 * size)).to_bytes(size, "little")


def _integer(value: Any, arg: KernelArgument) -> bytes:
    try:
        number: int = value.__index__()
    except (AttributeError, TypeError):
        raise KbakeError(f"is {brief(value)}; give an integer") from None
    if fault := size_fault(number, arg.type, arg.size) or divisor_fault(number, arg.divisor):
        raise KbakeError(fault)
    return integer_bytes(number, arg.size)


def _float(value: Any, arg: KernelArgument) -> bytes:
    if not isinstance(value, float | Real):
        raise KbakeError(f"is {brief(value)}; give a real number")
    try:
        return _bfloat(float(value)) if arg.type == "bfloat" else struct.pack(_FLOAT_FORMATS[arg.size], float(value))
    except OverflowError:
        raise KbakeError(f"is {brief(value)}, which is too large for a {arg.type} of {arg.size} bytes") from None


def _bfloat(number: float) -> bytes:
    """The upper half of a float32, rounded to the nearest, and of two to the even one."""
    bits = int.from_bytes(struct.pack("<f", number), "little")
    upper = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    if isnan(number):
        upper = _BFLOAT_NAN
    elif upper & _BFLOAT_EXPONENT == _BFLOAT_EXPONENT and not isinf(number):
        raise OverflowError
    return upper.to_bytes(2, "little")
