"""Takes one arch's object out of a clang offload bundle, which is what `hipcc --genco` and hipBLASLt name `.co`.

Integers are little-endian. A bundle is its magic and a count, then for each entry an offset, a size and an ID, all in
64 bits. A compressed one is `CCOB`, a version, a method and sizes, and then a whole bundle as a zlib or zstd stream.

As a script, it writes the object that a build would pack: ARCH SOURCE OUTPUT.
"""

import hashlib
import struct
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import zstandard

from kbake.backends.compiler import MAX_INPUT_BYTES, MAX_OBJECT_BYTES
from kbake.backends.objects import check_prebuilt, read_any
from kbake.model.errors import KbakeError
from kbake.model.target import TargetId

_MAGIC, _COMPRESSED_MAGIC, _FATBIN_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB", b"\x50\xed\x55\xba"
_ENTRY = struct.Struct("<QQQ")
_MOST_ENTRIES = 1024
# By version: the method, the unpacked size, and the start of the unpacked bytes' MD5.
_COMPRESSED_HEADERS = {1: struct.Struct("<6xHI8s"), 2: struct.Struct("<6xH4xI8s"), 3: struct.Struct("<6xH8xQ8s")}
_ZLIB, _ZSTD = 0, 1


def object_for(data: bytes, arch: TargetId) -> bytes:
    """The bundle's object that suits the arch best. Data that is no bundle is returned as it is."""
    if data.startswith(_FATBIN_MAGIC):
        raise KbakeError("the file is a fatbin, not a cubin; take its cubins out with `cuobjdump -xelf all`")
    if not data.startswith((_MAGIC, _COMPRESSED_MAGIC)):
        return data
    objects = {read_any(code).target: code for code in gpu_objects(data)}
    if not (suitable := [target for target in objects if target.serves(arch)]):
        held = ", ".join(map(str, objects)) or "no GPU"
        raise KbakeError(
            f"the offload bundle has objects for {held}, not {arch}; build one of those, or say so in `applies`"
        )
    code = objects[max(suitable, key=lambda target: (not target.is_generic, target.specificity))]
    if len(code) > MAX_OBJECT_BYTES:
        raise KbakeError(f"the object has {len(code):,} bytes, over the limit of {MAX_OBJECT_BYTES:,}")
    return code


def gpu_objects(data: bytes) -> list[bytes]:
    """Data that is no bundle is the one object."""
    if not data.startswith((_MAGIC, _COMPRESSED_MAGIC)):
        return [data]
    try:
        return list(_entries(data if data.startswith(_MAGIC) else _decompressed(data)))
    except (struct.error, ValueError, OverflowError, zlib.error, zstandard.ZstdError):
        raise KbakeError(f"the offload bundle ({len(data):,} bytes) is damaged or cut short; restore it") from None


def _entries(bundle: bytes) -> Iterator[bytes]:
    """The host's entry is left out, and so is SPIR-V, which a runtime would have to compile."""
    (count,) = struct.unpack_from("<Q", bundle, len(_MAGIC))
    if not bundle.startswith(_MAGIC) or count > _MOST_ENTRIES:
        raise ValueError
    position, total = len(_MAGIC) + 8, 0
    for _ in range(count):
        offset, size, id_size = _ENTRY.unpack_from(bundle, position)
        start, position = position + _ENTRY.size, position + _ENTRY.size + id_size
        if max(offset + size, position, total := total + size) > len(bundle):
            raise ValueError
        if size and not bundle.startswith(b"host", start) and b"spirv" not in bundle[start:position]:
            yield bundle[offset : offset + size]


def _decompressed(data: bytes) -> bytes:
    (version,) = struct.unpack_from("<H", data, len(_COMPRESSED_MAGIC))
    if not (header := _COMPRESSED_HEADERS.get(version)):
        raise KbakeError(f"the compressed bundle has the unknown version {version}; use clang-offload-bundler on it")
    method, size, checksum = header.unpack_from(data)
    if size > MAX_INPUT_BYTES:
        raise KbakeError(f"the bundle unpacks to {size:,} bytes, over the limit of {MAX_INPUT_BYTES:,}; split it")
    if method == _ZLIB:
        bundle = zlib.decompressobj().decompress(data[header.size :], size + 1)
    elif method == _ZSTD:
        bundle = zstandard.ZstdDecompressor().stream_reader(data[header.size :]).read(size + 1)
    else:
        raise ValueError
    if not hashlib.md5(bundle, usedforsecurity=False).digest().startswith(checksum):
        raise ValueError
    return bundle


def main(arch: str, source: str, output: str) -> None:
    try:
        code = object_for(Path(source).read_bytes(), target := TargetId.parse(arch))
        check_prebuilt(code, target)
    except KbakeError as error:
        sys.exit(f"{source}: {error}")
    Path(output).write_bytes(code)


if __name__ == "__main__":
    main(*sys.argv[1:])
