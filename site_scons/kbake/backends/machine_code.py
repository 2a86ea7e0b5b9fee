"""The instructions of an AMD code object, without all that says who made it."""

from kbake.backends.elf_sections import DAMAGE, Sections
from kbake.backends.prebuilt.bundle import gpu_objects
from kbake.model.errors import KbakeError


def text_sections(data: bytes) -> list[bytes]:
    """The `.text` section of an object, or of each GPU object in an offload bundle."""
    try:
        return [_text(code) for code in gpu_objects(data)]
    except DAMAGE:
        raise KbakeError(f"the object ({len(data):,} bytes) is no ELF file with a .text section") from None


def _text(code: bytes) -> bytes:
    sections = Sections(code)
    return sections.content(sections.by_name()[".text"])
