"""A kernel's declared `args`, and how they pair with the arguments that its object has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kbake.model.expression import Expression
from kbake.model.object_info import Argument

WORKSPACE = "workspace"
POINTER_BYTES = 8
INTEGER_TYPES = ("int", "signed", "unsigned")
"""An "int" is one whose sign the object does not tell."""

SIZES = {
    "pointer": (POINTER_BYTES,),
    "float": (2, 4, 8),
    "bfloat": (2,),
    **dict.fromkeys(INTEGER_TYPES, (1, 2, 4, 8)),
}
"""The sizes in bytes that each type can have. The remaining type, "bytes", can have any."""


class DeclaredArg(NamedTuple):
    """One item of a kernel's `args`."""

    parameter: str
    """The name of the kernel's parameter that it is for; empty where the items are in the kernel's order."""
    source: str
    """Who gives the value: the "caller", the solution's "workspace", or an "expression"."""
    text: str
    expression: Expression | None


class PairedArg(NamedTuple):
    declared: DeclaredArg
    slot: Argument
    type: str


def pair_args(args: Sequence[DeclaredArg], slots: Sequence[Argument], types: Mapping[str, str]) -> list[PairedArg]:
    """Gives each of an object's arguments its item and its type. `types` are those that the solver's `arguments` state.

    Raises `ValueError` if there is not exactly one item for each argument that needs one.
    """
    needed = [slot.name for slot in slots if slot.type != "null"]
    by_name = {arg.parameter: arg for arg in args if arg.parameter}
    if len(args) != len(needed) or (by_name and by_name.keys() != set(needed)):
        raise ValueError("a kernel's `args` are not those of its object")
    in_order = iter([by_name[name] for name in needed] if by_name else args)
    paired = []
    for slot in slots:
        if slot.type == "null":
            paired.append(PairedArg(DeclaredArg(slot.name, "expression", "0", _ZERO), slot, "pointer"))
            continue
        arg = next(in_order)
        stated = types.get(arg.text) if arg.source == "caller" else None
        told = "" if stated == "bytes" else slot.type  # AMD's clang passes a structure of one pointer as that pointer
        paired.append(PairedArg(arg, slot, told or stated or ("int" if arg.expression else "pointer")))
    return paired


def integer_range(type: str, size: int) -> range:
    half = 1 << (8 * min(size, POINTER_BYTES) - 1) if size > 0 else 0
    return range(-half if type in ("int", "signed") else 0, half if type == "signed" else 2 * half)


def size_fault(value: int, type: str, size: int) -> str | None:
    """The end of a sentence about an integer that its argument cannot hold; else None."""
    if value in (allowed := integer_range(type, size)):
        return None
    return f"is {value}, and its {size} bytes hold {allowed.start} to {allowed.stop - 1}"


def divisor_fault(value: int, divisor: int) -> str | None:
    return f"is {value}, and was compiled to divide by {divisor}" if divisor > 1 and value % divisor else None


_ZERO = Expression("0")
