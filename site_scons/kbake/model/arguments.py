"""A kernel's declared `args`, and how they pair with the arguments that its object has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kbake.model.expression import Expression
from kbake.model.object_info import Argument

WORKSPACE = "workspace"
SCRATCH = "scratch"
SCRATCH_ALIGNMENT = 256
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


class Member(NamedTuple):
    """Where a value lies in a structure that `args` builds. One at offset 0 starts the next structure."""

    type: str
    offset: int
    size: int
    struct_size: int


class DeclaredArg(NamedTuple):
    """One item of a kernel's `args`, or one member of an item that is a structure."""

    parameter: str
    """The name of the kernel's parameter that it is for; empty where the items are in the kernel's order."""
    source: str
    """Who gives the value: the "caller", the solution's "workspace", or an "expression"."""
    text: str
    expression: Expression | None
    member: Member | None = None


class PairedArg(NamedTuple):
    declared: DeclaredArg
    slot: Argument
    type: str
    number: int
    """The number of the kernel's parameter, from 0."""


def by_parameter(args: Sequence[DeclaredArg]) -> list[list[DeclaredArg]]:
    """Puts the members of each structure together."""
    groups: list[list[DeclaredArg]] = []
    for arg in args:
        if not (arg.member and arg.member.offset and groups):
            groups.append([])
        groups[-1].append(arg)
    return groups


def pair_args(args: Sequence[DeclaredArg], slots: Sequence[Argument], types: Mapping[str, str]) -> list[PairedArg]:
    """Gives each of an object's arguments its item and its type. `types` are those that the solver's `arguments` state.

    Raises `ValueError` if there is not exactly one item for each argument that needs one.
    """
    groups, needed = by_parameter(args), [slot.name for slot in slots if slot.type not in ADDED_BY_COMPILER]
    by_name = {group[0].parameter: group for group in groups if group[0].parameter}
    if len(groups) != len(needed) or (by_name and by_name.keys() != set(needed)):
        raise ValueError("a kernel's `args` are not those of its object")
    in_order = iter([by_name[name] for name in needed] if by_name else groups)
    return [
        _paired(arg, slot, types, number)
        for number, slot in enumerate(slots)
        for arg in ([ADDED_BY_COMPILER[slot.type]] if slot.type in ADDED_BY_COMPILER else next(in_order))
    ]


def _paired(arg: DeclaredArg, slot: Argument, types: Mapping[str, str], number: int) -> PairedArg:
    if slot.type in ADDED_BY_COMPILER:
        return PairedArg(arg, slot, "pointer", number)
    if member := arg.member:
        if member.struct_size != slot.size or not 0 <= member.offset < member.offset + member.size <= slot.size:
            raise ValueError("a structure of a kernel's `args` is not that of its object")
        return PairedArg(arg, Argument(slot.offset + member.offset, member.size), member.type, number)
    stated = types.get(arg.text) if arg.source == "caller" else None
    told = "" if stated == "bytes" else slot.type  # AMD's clang passes a structure of one pointer as that pointer
    return PairedArg(arg, slot, told or stated or ("int" if arg.expression else "pointer"), number)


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


ADDED_BY_COMPILER = {
    "null": DeclaredArg("", "expression", "0", Expression("0")),
    SCRATCH: DeclaredArg("", SCRATCH, SCRATCH, None),
}
"""What the arguments of these types get, which `args` does not list."""
