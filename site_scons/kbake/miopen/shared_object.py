"""Reads the dynamic symbols of a shared library of this machine, without loading it."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kbake.model.errors import KbakeError

_SECTION = struct.Struct("<4xI8xQQQI20x")
_SYMBOL = struct.Struct("<I2xHQ8x")
_SHT_DYNSYM = 11


class _Symbol(NamedTuple):
    name: str
    offset: int | None
    """Where its bytes lie in the file; None if another library defines it."""


def imported_functions(path: str) -> list[str]:
    with _mapped(path) as data:
        return [symbol.name for symbol in _symbols(data) if symbol.offset is None]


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
            if data[:6] != b"\x7fELF\2\1":
                raise ValueError
            yield data
    except (struct.error, ValueError, IndexError):
        raise KbakeError(f"{path} is not a whole 64-bit shared library; install it again, or name another") from None


def _symbols(data: mmap.mmap) -> Iterator[_Symbol]:
    table, count = struct.unpack_from("<40xQ12xH", data)
    sections = [_SECTION.unpack_from(data, table + number * _SECTION.size) for number in range(count)]
    for kind, _, offset, size, link in sections:
        if kind == _SHT_DYNSYM:
            names = sections[link][2]
            for start, section, address in _SYMBOL.iter_unpack(data[offset : offset + size]):
                if start and section < count:
                    first = address - sections[section][1] + sections[section][2]
                    name = data[names + start : data.find(b"\0", names + start)].decode()
                    yield _Symbol(name, first if section else None)
