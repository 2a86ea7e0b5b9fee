"""How a declaration spells a Triton kernel's types, options and constants."""

import ast
import re
from typing import NamedTuple

from kbake.model.elements import ELEMENT_BYTES, element_named
from kbake.model.errors import KbakeError, brief, suggest

TYPES = (
    *("i1", "i8", "i16", "i32", "i64", "u1", "u8", "u16", "u32", "u64", "fp16", "bf16", "fp32", "fp64"),
    *("fp8e4nv", "fp8e4b8", "fp8e4b15", "fp8e5", "fp8e5b16"),
)

# Triton has these options, but an archive could not serve what they make.
_REFUSED_OPTIONS = {
    "arch": "arch= decides it",
    "warp_size": "arch= decides it",
    "backend_name": "arch= decides it",
    "extern_libs": "kbake could not track those files",
    "ir_override": "kbake could not track that file",
}
SMALL_BYTES = 2**31 - 1
_SMALL = "2gib"


class ParameterType(NamedTuple):
    name: str
    """The type as Triton spells it: `i32`, `*fp16`, or `*kfp16` for a pointer to constants."""
    divisor: int | None
    """What the value is promised to divide by."""
    is_small: bool = False
    """Whether the array is promised to be under 2 GiB, which lets AMD's code use buffer loads."""

    def __str__(self) -> str:
        return ":".join(map(str, filter(None, (self.name, self.divisor, self.is_small and _SMALL))))

    @property
    def argument_type(self) -> str:
        """The argument's type, as `model/arguments.py` names it."""
        if self.name.startswith("fp8"):
            return "bytes"
        kinds = {"*": "pointer", "i": "signed", "u": "unsigned", "f": "float", "b": "bfloat"}
        return kinds[self.name[0]]

    @property
    def element(self) -> str:
        """What a pointer points to, as `model/elements.py` names it; empty if it has no name there."""
        spelt = self.name.lstrip("*k") if self.name.startswith("*") else ""
        name = element_named(spelt)
        return name if name in ELEMENT_BYTES else ""


def parse_type(text: str) -> ParameterType:
    spelt, *promises = "".join(text.lower().split()).split(":")
    if (element := re.sub(r"^\*k?", "", spelt)) not in TYPES:
        raise KbakeError(f"{brief(text)} is not a scalar or a pointer such as *fp16; {suggest(element, TYPES)}")
    if (is_small := _SMALL in promises) and not spelt.startswith("*"):
        raise KbakeError(f"{brief(text)}: only a pointer has an array of some size; remove :2GiB")
    if not (others := [each for each in promises if each != _SMALL]):
        return ParameterType(spelt, None, is_small)
    divisor = ":".join(others)
    if divisor not in [str(2**power) for power in range(1, 11)]:
        raise KbakeError(
            f"{brief(text)}: after the colon, write a power of two from 2 to 1024 that divides the value, or 2GiB; "
            "to compile a value in, move the parameter to `defines`"
        )
    if "fp" in spelt[:2] or spelt == "bf16":
        raise KbakeError(f"{brief(text)}: only an integer or a pointer divides by something; remove :{divisor}")
    return ParameterType(spelt, int(divisor), is_small)


def parse_option(text: str) -> tuple[str, object]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and name.isidentifier()):
        raise KbakeError(f"{brief(text)} is not an option of Triton's; write NAME=VALUE, such as num_warps=4")
    if name in _REFUSED_OPTIONS:
        raise KbakeError(f"the option {name} cannot be set, because {_REFUSED_OPTIONS[name]}; remove it")
    return name, parse_value(value)


def parse_value(text: str) -> object:
    """A Python literal is that value, `true` and `false` are booleans, and any other text is a string."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text.lower(), text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
