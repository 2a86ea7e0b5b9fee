"""Turns the symbols of C++ kernels back into names, with the demangler of the system's C++ library."""

import ctypes
import re
from collections.abc import Callable, Collection
from functools import cache, lru_cache

# Before GCC 13, libstdc++ does not know the 16-bit floats. So it is shown two types that no GPU has in their place.
_STAND_INS = (("DF16_", "Df", "decimal32", "_Float16"), ("DF16b", "Dd", "decimal64", "__bf16"))


@lru_cache(maxsize=4096)
def signature(symbol: str) -> str:
    """The symbol's signature, such as `void scale<float, 4>(float*)`.

    A symbol that cannot be demangled is returned as it is.
    """
    if not re.fullmatch(r"_Z[\w$.]+", symbol):
        return symbol
    replaced = symbol
    for code, stand_in, _, _ in _STAND_INS:
        replaced = replaced.replace(code, stand_in)
    demangle = _demangler()
    if replaced == symbol or not (text := demangle(replaced)):
        return demangle(symbol) or symbol
    for _, _, printed, name in _STAND_INS:
        text = re.sub(rf"\b{printed}\b", name, text)
    return text


def kernel_name(symbol: str) -> str:
    """The name as a source spells it, such as `scale<float, 4>`."""
    text, depth = signature(symbol), 0
    if text == symbol:
        return symbol
    for position in reversed(range(len(text))):
        depth += {")": 1, "(": -1}.get(text[position], 0)
        if text[position] == "(" and not depth:
            return text[:position].removeprefix("void ")
    return text


def only_instance(name: str, symbols: Collection[str]) -> str | None:
    """The symbol of a template instance that is known to be among the symbols, if it is the template's only one.

    The symbols are not demangled, since that fails for long ones.
    """
    template = name.partition("<")[0].rpartition(":")[2].strip()
    found = [symbol for symbol in symbols if f"{len(template)}{template}I" in symbol or len(symbols) == 1]
    return found[0] if len(found) == 1 else None


@cache
def _demangler() -> Callable[[str], str]:
    """A function that returns an empty text where it fails."""
    try:
        library = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return lambda symbol: ""
    cxa_demangle, free = library["__cxa_demangle"], library["free"]
    cxa_demangle.restype = ctypes.c_void_p

    def demangle(symbol: str) -> str:
        address = cxa_demangle(symbol.encode(), None, None, ctypes.byref(ctypes.c_int()))
        text = ctypes.string_at(address).decode(errors="replace") if address else ""
        free(ctypes.c_void_p(address))
        return text

    return demangle
