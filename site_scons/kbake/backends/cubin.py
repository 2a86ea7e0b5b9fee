"""Reads the target and the entry points of an NVIDIA cubin."""

import struct
from collections.abc import Iterator

from kbake.model.errors import KbakeError
from kbake.model.object_info import EntryInfo, ObjectInfo
from kbake.model.target import TargetId

_HEADER = struct.Struct("<4sBB2xB7xHH12xQQI2xHHHHH")
_SECTION = struct.Struct("<II16xQQI20x")
_SYMBOL = struct.Struct("<IBBH16x")
_EM_CUDA, _ET_EXEC, _SHT_NOBITS = 190, 2, 8
_STT_FUNC, _STO_CUDA_ENTRY = 2, 0x10
_SIZED = 4  # the record format that has a payload
_INFO_STACK_SIZE, _INFO_REGISTERS, _COMPAT_SPECIFIC = 0x12, 0x2F, 9


def read_cubin(code: bytes) -> tuple[TargetId, ObjectInfo]:
    try:
        return _read(code)
    except (struct.error, ValueError, LookupError):
        raise KbakeError(f"the object ({len(code)} bytes) is not a whole, linked NVIDIA cubin") from None


def _read(code: bytes) -> tuple[TargetId, ObjectInfo]:
    magic, bits, order, abi, kind, machine, segments, table, flags, *layout = _HEADER.unpack_from(code)
    segment_size, segment_count, size, count, names = layout
    if (magic, bits, order, kind, machine, size) != (b"\x7fELF", 2, 1, _ET_EXEC, _EM_CUDA, _SECTION.size):
        raise ValueError
    if segments + segment_size * segment_count > len(code):
        raise ValueError
    headers = [_SECTION.unpack_from(code, table + n * size) for n in range(count)]

    def text(strings: int, start: int) -> str:
        start += headers[strings][2]
        return code[start : code.index(b"\0", start)].decode()

    sections = {text(names, header[0]): header for header in headers}

    def content(name: str) -> bytes:
        _, kind, offset, size, _ = sections.get(name, (0, _SHT_NOBITS, 0, 0, 0))
        return b"" if kind == _SHT_NOBITS else code[offset : offset + size]

    figures = {
        (attribute, symbol): value
        for attribute, payload in _records(content(".nv.info"))
        if attribute in (_INFO_STACK_SIZE, _INFO_REGISTERS)
        for symbol, value in [struct.unpack("<II", payload)]
    }
    kernels = {}
    for number, (start, info, other, section) in enumerate(_SYMBOL.iter_unpack(content(".symtab"))):
        if section and info & 0xF == _STT_FUNC and other & _STO_CUDA_ENTRY:
            entry = text(sections[".symtab"][4], start)
            shared = sections.get(f".nv.shared.{entry}")
            # A cubin does not count spills: they are part of the stack.
            kernels[entry] = EntryInfo(
                vgprs=figures.get((_INFO_REGISTERS, number), 0),
                lds_bytes=shared[3] if shared else 0,
                scratch_bytes=figures.get((_INFO_STACK_SIZE, number), 0),
            )
    if abi < 8:
        number, specific = flags & 0xFF, bool(flags & 0x800)
    else:  # CUDA 12.8 marks the suffix in the flags, CUDA 13 in a section
        compat = dict(_records(content(".nv.compat")))
        number, specific = flags >> 8 & 0xFF, bool(flags & 8) or any(compat.get(_COMPAT_SPECIFIC, b""))
    return TargetId(f"sm_{number}{'a' if specific else ''}"), ObjectInfo(dict(sorted(kernels.items())))


def _records(section: bytes) -> Iterator[tuple[int, bytes]]:
    """Each has a byte for its format, one for its attribute, and two for its value or its payload's size."""
    position = 0
    while position < len(section):
        form, attribute, value = struct.unpack_from("<BBH", section, position)
        start, end = (position + 4, position + 4 + value) if form == _SIZED else (position + 2, position + 4)
        yield attribute, section[start:end]
        position = end
