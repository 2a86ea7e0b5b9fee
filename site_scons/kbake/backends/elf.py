"""Reads the target and the entry points of an AMD code object.

Three tables are read with `struct`: a general ELF library takes milliseconds a file, under the
interpreter's lock, which a build of 100,000 objects cannot hide behind its compilers.
"""

import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgpack

from kbake.model.errors import KbakeError
from kbake.model.object_info import Argument, EntryInfo, ObjectInfo
from kbake.model.target import PROCESSORS, TargetId

_HEADER = struct.Struct("<4sBBxBB7xHHI16xQI6xHH2x")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<I2xH16x")
_EM_AMDGPU, _ET_DYN, _OSABI_HSA = 224, 3, 64
_SHT_NOTE, _SHT_DYNSYM, _NT_AMDGPU_METADATA = 7, 11, 32
_FEATURE_BITS = {"xnack": 8, "sramecc": 10}
_SETTINGS = ("", "", "-", "+")  # unsupported, any, off, on
_RESOURCES = {
    "vgprs": ".vgpr_count",
    "sgprs": ".sgpr_count",
    "agprs": ".agpr_count",
    "vgpr_spills": ".vgpr_spill_count",
    "sgpr_spills": ".sgpr_spill_count",
    "lds_bytes": ".group_segment_fixed_size",
    "scratch_bytes": ".private_segment_fixed_size",
    "max_threads": ".max_flat_workgroup_size",
    "kernarg_bytes": ".kernarg_segment_size",
}
_OPENCL_TYPES = {
    **dict.fromkeys(("char", "short", "int", "long"), "signed"),
    **dict.fromkeys(("uchar", "ushort", "uint", "ulong"), "unsigned"),
    **dict.fromkeys(("half", "float", "double"), "float"),
}


class CodeObject(NamedTuple):
    target: TargetId
    version: int
    info: ObjectInfo


def read_object(code: bytes) -> CodeObject:
    try:
        return _read(code)
    except (struct.error, ValueError, OverflowError, LookupError, TypeError, AttributeError):
        raise KbakeError(f"the object ({len(code)} bytes) is not a whole, linked AMDGPU code object") from None


def _read(code: bytes) -> CodeObject:
    magic, bits, order, abi, abi_version, kind, machine, _, table, flags, size, count = _HEADER.unpack_from(code)
    expected = (b"\x7fELF", 2, 1, _OSABI_HSA, _ET_DYN, _EM_AMDGPU, _SECTION.size)
    if (magic, bits, order, abi, kind, machine, size) != expected:
        raise ValueError
    sections = [_SECTION.unpack_from(code, table + n * size) for n in range(count)]
    entries: list[str] = []
    metadata: dict[str, Any] = {}
    for kind, offset, size, link in sections:
        if kind == _SHT_DYNSYM:
            strings = sections[link][1]
            for start, section in _SYMBOL.iter_unpack(code[offset : offset + size]):
                name = code[strings + start : code.index(b"\0", strings + start)]
                if section and name.endswith(b".kd"):
                    entries.append(name[:-3].decode())
        elif kind == _SHT_NOTE:
            for payload in _notes(code[offset : offset + size]):
                metadata = msgpack.unpackb(payload, strict_map_key=False)
    described = {kernel[".symbol"]: kernel for kernel in metadata.get("amdhsa.kernels", ())}
    kernels = {entry: _entry_info(described.get(f"{entry}.kd", {})) for entry in sorted(entries)}
    processor = next((name for name, facts in PROCESSORS.items() if facts[0] == flags & 0xFF), None)
    named = metadata.get("amdhsa.target", f"processor {flags & 0xFF:#x}").partition(":")[0]
    named = re.sub(r"^amdgcn-amd-amdhsa-(unknown)?-", "", named)  # since clang 23, the empty environment has a name
    features = {name: _SETTINGS[flags >> shift & 3] for name, shift in _FEATURE_BITS.items()}
    return CodeObject(TargetId(processor or named, **features), abi_version + 2, ObjectInfo(kernels))


def _entry_info(fields: dict[str, Any]) -> EntryInfo:
    """`fields` is one item of the metadata's `amdhsa.kernels`."""
    explicit = [each for each in fields.get(".args", ()) if not each[".value_kind"].startswith("hidden_")]
    return EntryInfo(
        block=tuple(map(int, fields.get(".reqd_workgroup_size", ()))),
        args=tuple([Argument(int(each[".offset"]), int(each[".size"]), _argument_type(each)) for each in explicit]),
        **{name: int(fields.get(key, 0)) for name, key in _RESOURCES.items()},
    )


def _argument_type(fields: dict[str, Any]) -> str:
    """Only OpenCL C records the type of a value."""
    if fields[".value_kind"] == "global_buffer":
        return "pointer"
    return _OPENCL_TYPES.get(fields.get(".type_name", ""), "")


def _notes(section: bytes) -> Iterator[bytes]:
    position = 0
    while position < len(section):
        name_size, size, kind = struct.unpack_from("<III", section, position)
        start = position + 12 + (name_size + 3 & ~3)
        if kind == _NT_AMDGPU_METADATA:
            yield section[start : start + size]
        position = start + (size + 3 & ~3)
