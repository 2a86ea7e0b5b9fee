"""Writes rocm-kpack's archive, version 1, which docs/kpack.md describes.

Integers are little-endian. A 64-byte header gives the offset of the table of contents, one MessagePack
map that ends the file. Between them are a count, and for each object a length and one zstd frame.
"""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import IO

import msgpack
import zstandard

from kbake.archive.index import StoredObject
from kbake.archive.reader import Archive
from kbake.formats.interface import Export, ExportOptions, Place, Workspace
from kbake.formats.kpack_variants import TargetObjects
from kbake.model.domain import spell
from kbake.model.errors import KbakeError

MAGIC = b"KPAK"
VERSION = 1
HEADER = struct.Struct("<4sIQ48x")
LENGTH = struct.Struct("<I")
ZSTD = "zstd-per-kernel"

# What rocm-kpack's C reader accepts.
MAX_PAYLOAD_BYTES = 4 << 30
MAX_OBJECTS = 1 << 20

_LEVEL = 9


def exports(options: ExportOptions) -> list[Export]:
    targets = [arch.target for arch in options.archs]
    for target in targets:
        if not target.processor.startswith("gfx"):
            raise KbakeError(f"format=kpack holds AMD kernels only, not {target}; build that arch without it")
    return [
        Export(f"{options.package.name}_{target}.kpack", (target,), _LEVEL, _write, place=Place("kpack"))
        for target in targets
    ]


def _write(archives: Sequence[str], path: str, workspace: Workspace) -> None:
    with closing(Archive(archives[0])) as archive, open(path, "wb") as file:
        ordinals = _write_payload(archive, file)
        toc_offset, arch = file.tell(), str(archive.arch.target)
        head = {
            "format_version": VERSION,
            "group_name": archive.name,
            "gfx_arch_family": archive.arch.target.processor,
            "gfx_arches": [arch],
            "compression_scheme": ZSTD,
            "zstd_offset": HEADER.size,
            "zstd_size": toc_offset - HEADER.size,
            "kbake_package_version": archive.version,
        }
        entries = dict(_entries(archive))
        packer = msgpack.Packer()
        file.write(packer.pack_map_header(len(head) + 1))
        file.writelines(packer.pack(part) for pair in head.items() for part in pair)
        file.write(packer.pack("toc") + packer.pack_map_header(len(entries)))
        for name, stored in sorted(entries.items()):
            entry = {"type": "hsaco", "ordinal": ordinals[stored.sha256], "original_size": stored.size}
            file.write(packer.pack(name) + packer.pack({arch: {**entry, "metadata": {"sha256": stored.sha256}}}))
        file.seek(0)
        file.write(HEADER.pack(MAGIC, VERSION, toc_offset) + LENGTH.pack(len(ordinals)))


def _write_payload(archive: Archive, file: IO[bytes]) -> dict[str, int]:
    """Leaves room for the header and the count, and returns each object's ordinal."""
    # Without the checksum, the C reader returns damaged code as a success.
    compressor = zstandard.ZstdCompressor(level=_LEVEL, write_checksum=True)
    ordinals: dict[str, int] = {}
    file.seek(HEADER.size + LENGTH.size)
    for stored, code in archive.objects():
        ordinals[stored.sha256] = len(ordinals)
        frame = compressor.compress(code)
        file.write(LENGTH.pack(len(frame)) + frame)
        if len(ordinals) > MAX_OBJECTS or file.tell() - HEADER.size > MAX_PAYLOAD_BYTES:
            raise KbakeError(
                f"{archive.name} for {archive.arch.target} is too large for a kpack, which holds "
                f"{MAX_OBJECTS:,} objects and {MAX_PAYLOAD_BYTES:,} packed bytes; split the package"
            )
    return ordinals


def _entries(archive: Archive) -> Iterator[tuple[str, StoredObject]]:
    """Names hold no arch and no hash, so that a runtime can spell one from what it knows."""
    for name in archive.solvers:
        index = archive.index(name)
        solver = index.solver
        objects, target_objects = index.objects(), TargetObjects(index, archive.arch)
        for target in index.targets:
            config = _spelt(solver.named(target.config)) or "default"
            problem = solver.known_fields(target.problem)
            for count in [{"num_cu": count} for count in target.counts] if solver.compiles_num_cu else [{}]:
                prefix = "/".join(filter(None, [name, config, _spelt(problem | count)]))
                for each in target_objects.of(target):
                    values = f"/({','.join(map(_escaped, each.open_values))})" if each.open_values else ""
                    yield f"{prefix}{values}#{each.number}", objects[each.object]


def _spelt(values: Mapping[str, object]) -> str:
    return ",".join(f"{name}={_escaped(value)}" for name, value in values.items())


def _escaped(value: object) -> str:
    return re.sub(r"[%,/#\x00-\x1f]", lambda match: f"%{ord(match[0]):02X}", spell(value))
