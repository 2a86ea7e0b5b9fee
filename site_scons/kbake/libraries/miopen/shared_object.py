"""Reads the dynamic symbols of a shared library of this machine, without loading it."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kbake.backends.elf_sections import DAMAGE, DYNAMIC_SYMBOLS, Sections
from kbake.model.errors import KbakeError


class _Symbol(NamedTuple):
    name: str
    offset: int | None
    """Where its bytes lie in the file; None if another library defines it."""


def imported_functions(path: str) -> list[str]:
    with _mapped(path) as data:
        return [symbol.name for symbol in _symbols(data) if symbol.offset is None]


def exported_symbols(path: str) -> list[str]:
    with _mapped(path) as data:
        return [symbol.name for symbol in _symbols(data) if symbol.offset is not None]


def exported_text(path: str, name: str) -> bytes:
    """An array of characters whose length is exported as `<name>_size`. It is empty if the library lacks it."""
    with _mapped(path) as data:
        offsets = {symbol.name: symbol.offset for symbol in _symbols(data) if symbol.offset}
        if name not in offsets or f"{name}_size" not in offsets:
            return b""
        (size,) = struct.unpack_from("<I", data, offsets[f"{name}_size"])
        return data[offsets[name] : offsets[name] + size].rstrip(b"\0")


@contextmanager
def _mapped(path: str) -> Iterator[mmap.mmap]:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data
    except DAMAGE:
        raise KbakeError(f"{path} is not a whole 64-bit shared library; install it again, or name another") from None


def _symbols(data: mmap.mmap) -> Iterator[_Symbol]:
    sections = Sections(data)
    for table in sections.of_kind(DYNAMIC_SYMBOLS):
        for symbol in sections.symbols(table):
            if symbol.name and symbol.section < len(sections.all):
                home = sections.all[symbol.section]
                offset = symbol.address - home.address + home.offset
                yield _Symbol(symbol.name.decode(), offset if symbol.section else None)
