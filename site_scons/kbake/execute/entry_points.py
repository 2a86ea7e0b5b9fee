"""Finds the symbol that a declaration's `entry` stands for."""

import re
from collections.abc import Callable, Collection
from difflib import get_close_matches

from kbake.model.errors import KbakeError, brief, suggest
from kbake.model.symbols import kernel_name, signature

_MOST_LISTED = 5
# What a demangler prints and a person leaves out: a number's type, as a cast or a suffix, spaces, and more.
_UNWRITTEN = re.compile(r"\([\w: ]+\)(?=-?\d)|(?<=\d)(?<![A-Za-z_]\d)u?l{0,2}(?=[,>])|\(anonymous namespace\)::|\s+")


def find_symbol(entry: str, symbols: Collection[str], ask_compiler: Callable[[str], str | None]) -> str:
    """`entry` is a symbol, or a C++ name with or without its template arguments and its parameters."""
    if entry in symbols:
        return entry
    wanted = _comparable(entry)
    matches = [symbol for symbol in symbols if wanted in _spellings(symbol)]
    if len(matches) == 1:
        return matches[0]
    # Only the compiler knows the source's aliases, constants and default arguments.
    is_cxx = any(symbol.startswith("_Z") for symbol in symbols)
    if is_cxx and (symbol := ask_compiler(entry)) and symbol in symbols:
        return symbol
    if matches:
        raise KbakeError(
            f"{len(matches)} entry points are named {brief(entry)}; write one of\n{_list(matches, signature)}"
        )
    remedy = suggest(entry, symbols)
    if is_cxx:
        by_name = {kernel_name(symbol): symbol for symbol in symbols}
        nearest = [by_name[name] for name in get_close_matches(entry, by_name, _MOST_LISTED, cutoff=0)]
        remedy = f"the nearest are\n{_list(nearest, kernel_name)}"
        if "<" in entry and any("<" in name for name in by_name):
            remedy += f"\nTo make that one, add to the source: template __global__ void {entry}(its parameter types);"
    raise KbakeError(f"the object has no entry point {brief(entry)}; {remedy}")


def _spellings(symbol: str) -> tuple[str, ...]:
    name = _comparable(kernel_name(symbol))
    return name, name.partition("<")[0], _comparable(signature(symbol))


def _comparable(name: str) -> str:
    """A placeholder gives a boolean as 1 or 0."""
    name = re.sub(r"\bfalse\b", "0", re.sub(r"\btrue\b", "1", name.strip().removeprefix("void ")))
    return _UNWRITTEN.sub("", name).removeprefix("::")


def _list(symbols: list[str], spell: Callable[[str], str]) -> str:
    more = [f"and {len(symbols) - _MOST_LISTED} more"] if len(symbols) > _MOST_LISTED else []
    return "\n".join(f"  {line}" for line in [*map(spell, symbols[:_MOST_LISTED]), *more])
