"""Reads the target and the entry points of an AMD code object."""

import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgpack

from kbake.backends.elf_sections import DAMAGE, DYNAMIC_SYMBOLS, NOTE, Sections
from kbake.model.errors import KbakeError
from kbake.model.object_info import Argument, EntryInfo, ObjectInfo
from kbake.model.target import PROCESSORS, TargetId

_HEADER = struct.Struct("<7xBB7xHH28xI")
_EM_AMDGPU, _ET_DYN, _OSABI_HSA = 224, 3, 64
_NT_AMDGPU_METADATA = 32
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
_OPENCL_ELEMENTS = {
    "char": "i8", "short": "i16", "int": "i32", "long": "i64", "uchar": "u8", "ushort": "u16", "uint": "u32",
    "ulong": "u64", "half": "f16", "float": "f32", "double": "f64",
}  # fmt: skip
_NO_MOST = 2**32 - 1


class CodeObject(NamedTuple):
    target: TargetId
    version: int
    info: ObjectInfo


def read_object(code: bytes) -> CodeObject:
    try:
        return _read(code)
    except (*DAMAGE, TypeError, AttributeError):
        raise KbakeError(f"the object ({len(code)} bytes) is not a whole, linked AMDGPU code object") from None


def _read(code: bytes) -> CodeObject:
    abi, abi_version, kind, machine, flags = _HEADER.unpack_from(code)
    if (abi, kind, machine) != (_OSABI_HSA, _ET_DYN, _EM_AMDGPU):
        raise ValueError
    sections = Sections(code)
    symbols = [symbol for table in sections.of_kind(DYNAMIC_SYMBOLS) for symbol in sections.symbols(table)]
    entries = [symbol.name[:-3].decode() for symbol in symbols if symbol.section and symbol.name.endswith(b".kd")]
    metadata: dict[str, Any] = {}
    for section in sections.of_kind(NOTE):
        for payload in _notes(sections.content(section)):
            metadata = msgpack.unpackb(payload, strict_map_key=False)
    described = {kernel[".symbol"]: kernel for kernel in metadata.get("amdhsa.kernels", ())}
    kernels = {entry: _entry_info(described.get(f"{entry}.kd", {})) for entry in sorted(entries)}
    processor = next((name for name, facts in PROCESSORS.items() if facts[0] == flags & 0xFF), None)
    named = metadata.get("amdhsa.target", f"processor {flags & 0xFF:#x}").partition(":")[0]
    named = re.sub(r"^amdg[^-]+-amd-amdhsa-[^-]*-", "", named)  # the triple can be `amdgpu11.70-amd-amdhsa-unknown`
    features = {name: _SETTINGS[flags >> shift & 3] for name, shift in _FEATURE_BITS.items()}
    return CodeObject(TargetId(processor or named, **features), abi_version + 2, ObjectInfo(kernels))


def _entry_info(fields: dict[str, Any]) -> EntryInfo:
    """`fields` is one item of the metadata's `amdhsa.kernels`."""
    explicit = [each for each in fields.get(".args", ()) if not each[".value_kind"].startswith("hidden_")]
    lds_bytes = with_pointers = int(fields.get(".group_segment_fixed_size", 0))
    for each in explicit:
        if each[".value_kind"] == "dynamic_shared_pointer":
            with_pointers += -with_pointers % max(1, int(each.get(".pointee_align", 1))) + int(each[".size"])
    most = [int(fields.get(f".max_num_workgroups_{axis}", 0)) for axis in "xyz"]
    return EntryInfo(
        cluster=tuple(map(int, fields.get(".cluster_dims", ()))),
        max_grid=tuple(each or _NO_MOST for each in most) if any(0 < each < _NO_MOST for each in most) else (),
        lds_padding=with_pointers - lds_bytes,
        block=tuple(map(int, fields.get(".reqd_workgroup_size", ()))),
        args=tuple(map(_argument, explicit)),
        **{name: int(fields.get(key, 0)) for name, key in _RESOURCES.items()},
    )


def _argument(fields: dict[str, Any]) -> Argument:
    """Only OpenCL C records the type of a value, and of what a pointer points at."""
    place, spelt = (int(fields[".offset"]), int(fields[".size"])), fields.get(".type_name", "")
    if fields[".value_kind"] != "global_buffer":
        return Argument(*place, _OPENCL_TYPES.get(spelt, ""))
    element = re.fullmatch(r"([a-z]+)[0-9]*\*", spelt)  # an array of float4 is one of floats
    return Argument(*place, "pointer", element=_OPENCL_ELEMENTS.get(element[1], "") if element else "")


def _notes(section: bytes) -> Iterator[bytes]:
    position = 0
    while position < len(section):
        name_size, size, kind = struct.unpack_from("<III", section, position)
        start = position + 12 + (name_size + 3 & ~3)
        if kind == _NT_AMDGPU_METADATA:
            yield section[start : start + size]
        position = start + (size + 3 & ~3)
