"""The section table of a 64-bit little-endian ELF file.

It is read with `struct`: a general ELF library takes milliseconds a file, under the interpreter's lock, which a build
of 100,000 objects cannot hide behind its compilers. A damaged file raises one of `DAMAGE`.
"""

import struct
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

DAMAGE = (struct.error, ValueError, OverflowError, LookupError)
NOTE, DYNAMIC_SYMBOLS = 7, 11
"""Kinds of section."""

_NO_BITS = 8
_MAGIC = b"\x7fELF\2\1"
_HEADER = struct.Struct("<6s34xQ10xHHH")
_SECTION = struct.Struct("<II8xQQQI20x")
_SYMBOL = struct.Struct("<IBBHQ8x")


class Section(NamedTuple):
    name_offset: int
    kind: int
    address: int
    offset: int
    size: int
    link: int
    """It is, for a symbol table, the number of the section that holds its names."""


class Symbol(NamedTuple):
    name: bytes
    info: int
    other: int
    section: int
    """The number of the section that defines it; 0 if another file does."""
    address: int


class Sections:
    def __init__(self, data: bytes | mmap) -> None:
        magic, table, size, count, self._names = _HEADER.unpack_from(data)
        if (magic, size) != (_MAGIC, _SECTION.size):
            raise ValueError
        self._data = data
        self.all = [Section._make(_SECTION.unpack_from(data, table + number * size)) for number in range(count)]

    def of_kind(self, kind: int) -> list[Section]:
        return [section for section in self.all if section.kind == kind]

    def by_name(self) -> dict[str, Section]:
        return {self._string(self._names, section.name_offset).decode(): section for section in self.all}

    def content(self, section: Section | None) -> bytes:
        if not section or section.kind == _NO_BITS:
            return b""
        return self._data[section.offset : section.offset + section.size]

    def symbols(self, table: Section) -> Iterator[Symbol]:
        for name_offset, *fields in _SYMBOL.iter_unpack(self.content(table)):
            yield Symbol(self._string(table.link, name_offset), *fields)

    def _string(self, section: int, offset: int) -> bytes:
        start = self.all[section].offset + offset
        if (end := self._data.find(b"\0", start)) < 0:
            raise ValueError
        return self._data[start:end]
