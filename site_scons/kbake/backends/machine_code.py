"""The instructions of an AMD code object, without all that says who made it."""

import struct

from kbake.backends.prebuilt.bundle import gpu_objects
from kbake.model.errors import KbakeError

_HEADER = struct.Struct("<40xQ12xHH")
_SECTION = struct.Struct("<I20xQQ24x")


def text_sections(data: bytes) -> list[bytes]:
    """The `.text` section of an object, or of each GPU object in an offload bundle."""
    try:
        return [_text(code) for code in gpu_objects(data)]
    except (struct.error, LookupError, OverflowError):
        raise KbakeError(f"the object ({len(data):,} bytes) is no ELF file with a .text section") from None


def _text(code: bytes) -> bytes:
    if not code.startswith(b"\x7fELF\2\1"):
        raise LookupError
    table, count, names_section = _HEADER.unpack_from(code)
    sections = [_SECTION.unpack_from(code, table + number * _SECTION.size) for number in range(count)]
    _, names, _ = sections[names_section]
    texts = [code[start : start + size] for name, start, size in sections if code.startswith(b".text\0", names + name)]
    return texts[0]
