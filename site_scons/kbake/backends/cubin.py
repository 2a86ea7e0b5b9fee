"""Reads the target and the entry points of an NVIDIA cubin."""

import struct
from collections.abc import Iterator
from math import prod

from kbake.backends.elf_sections import DAMAGE, Sections
from kbake.model.errors import KbakeError
from kbake.model.object_info import NVIDIA_RESERVED_LDS, Argument, EntryInfo, ObjectInfo
from kbake.model.target import TargetId

_HEADER = struct.Struct("<8xB7xHH12xQ8xI2xHH")
_EM_CUDA, _ET_EXEC = 190, 2
_STT_FUNC, _STO_CUDA_ENTRY = 2, 0x10
_SIZED = 4  # the record format that has a payload
_INFO_STACK_SIZE, _INFO_REGISTERS, _COMPAT_SPECIFIC = 0x12, 0x2F, 9
_INFO_MAX_BLOCK, _INFO_REQUIRED_BLOCK, _INFO_ARGUMENT_BYTES = 0x05, 0x10, 0x19
_INFO_ARGUMENT, _INFO_ARGUMENT_V2 = 0x17, 0x45
_INFO_CLUSTER, _INFO_GRID_COUNTS_CLUSTERS = 0x3D, 0x5B
_MOST_THREADS, _WARP = 1024, 32
# A multiprocessor has four register files, and gives a warp its registers from one of them in whole units.
_REGISTER_FILES, _REGISTERS_A_FILE, _REGISTER_UNIT = 4, 16384, 256


def read_cubin(code: bytes) -> tuple[TargetId, ObjectInfo]:
    try:
        return _read(code)
    except DAMAGE:
        raise KbakeError(f"the object ({len(code)} bytes) is not a whole, linked NVIDIA cubin") from None


def _read(code: bytes) -> tuple[TargetId, ObjectInfo]:
    abi, kind, machine, segments, flags, segment_size, segment_count = _HEADER.unpack_from(code)
    if (kind, machine) != (_ET_EXEC, _EM_CUDA) or segments + segment_size * segment_count > len(code):
        raise ValueError
    table = Sections(code)
    sections = table.by_name()

    def content(name: str) -> bytes:
        return table.content(sections.get(name))

    figures = {
        (attribute, symbol): value
        for attribute, payload in _records(content(".nv.info"))
        if attribute in (_INFO_STACK_SIZE, _INFO_REGISTERS)
        for symbol, value in [struct.unpack("<II", payload)]
    }
    # From sm_90 on, a kernel's shared section starts with the bytes that the driver reserves.
    reserved = NVIDIA_RESERVED_LDS if ".nv.shared.reserved.0" in sections else 0
    kernels = {}
    for number, symbol in enumerate(table.symbols(sections[".symtab"]) if ".symtab" in sections else ()):
        if symbol.section and symbol.info & 0xF == _STT_FUNC and symbol.other & _STO_CUDA_ENTRY:
            entry = symbol.name.decode()
            shared = sections.get(f".nv.shared.{entry}")
            # A cubin does not count spills: they are part of the stack.
            use = EntryInfo(
                vgprs=figures.get((_INFO_REGISTERS, number), 0),
                lds_bytes=max(0, shared.size - reserved) if shared else 0,
                scratch_bytes=figures.get((_INFO_STACK_SIZE, number), 0),
            )
            kernels[entry] = _with_launch_facts(use, content(f".nv.info.{entry}"))
    if abi < 8:
        number, specific = flags & 0xFF, bool(flags & 0x800)
    else:  # CUDA 12.8 marks the suffix in the flags, CUDA 13 in a section
        compat = dict(_records(content(".nv.compat")))
        number, specific = flags >> 8 & 0xFF, bool(flags & 8) or any(compat.get(_COMPAT_SPECIFIC, b""))
    return TargetId(f"sm_{number}{'a' if specific else ''}"), ObjectInfo(dict(sorted(kernels.items())))


def _with_launch_facts(use: EntryInfo, section: bytes) -> EntryInfo:
    """Adds what the kernel's own `.nv.info` section says of its block and its arguments."""
    most_threads, block, kernarg_bytes = _threads_that_fit(use.vgprs), tuple[int, ...](), 0
    arguments: dict[int, Argument] = {}
    for attribute, payload in _records(section):
        if attribute == _INFO_MAX_BLOCK:
            most_threads = min(most_threads, prod(struct.unpack("<3I", payload)))
        elif attribute == _INFO_REQUIRED_BLOCK:
            block = struct.unpack("<3I", payload)
        elif attribute == _INFO_ARGUMENT_BYTES:
            kernarg_bytes = int.from_bytes(payload, "little")
        elif attribute in (_INFO_ARGUMENT, _INFO_ARGUMENT_V2):
            ordinal, offset, bits = struct.unpack("<4xHHI", payload)
            arguments[ordinal] = Argument(offset, bits >> 18 if attribute == _INFO_ARGUMENT else bits & 0xFFFF)
    args = tuple([arguments[ordinal] for ordinal in sorted(arguments)])
    records = dict(_records(section))
    has_cluster = _INFO_CLUSTER in records and _INFO_GRID_COUNTS_CLUSTERS not in records
    cluster = struct.unpack("<3I", records[_INFO_CLUSTER]) if has_cluster else ()
    return use._replace(max_threads=most_threads, block=block, cluster=cluster, kernarg_bytes=kernarg_bytes, args=args)


def _threads_that_fit(registers: int) -> int:
    """The largest block whose registers one multiprocessor can hold."""
    a_warp = max(1, -(-registers * _WARP // _REGISTER_UNIT)) * _REGISTER_UNIT
    return min(_MOST_THREADS, _REGISTERS_A_FILE // a_warp * _REGISTER_FILES * _WARP)


def _records(section: bytes) -> Iterator[tuple[int, bytes]]:
    """Each has a byte for its format, one for its attribute, and two for its value or its payload's size."""
    position = 0
    while position < len(section):
        form, attribute, value = struct.unpack_from("<BBH", section, position)
        start, end = (position + 4, position + 4 + value) if form == _SIZED else (position + 2, position + 4)
        yield attribute, section[start:end]
        position = end
