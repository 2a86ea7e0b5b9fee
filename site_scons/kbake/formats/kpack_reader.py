"""Reads rocm-kpack's archives, version 1, whoever wrote them."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, NamedTuple

import msgpack
import zstandard

from kbake.archive.layout import MAX_MEMBER_BYTES
from kbake.formats.kpack import HEADER, LENGTH, MAGIC, MAX_OBJECTS, VERSION, ZSTD
from kbake.formats.rocm_file import RocmEntry, RocmObject
from kbake.model.digest import sha256
from kbake.model.errors import ArchiveError, brief
from kbake.model.record import decode

MAX_TOC_BYTES = 512 << 20

_DAMAGE = (struct.error, zstandard.ZstdError, msgpack.UnpackException, ValueError)


class _TocEntry(NamedTuple):
    ordinal: int
    original_size: int | None = None
    metadata: object = None
    """It has a known meaning only in a file that kbake wrote."""


class _OwnMetadata(NamedTuple):
    sha256: str


class _Span(NamedTuple):
    """Where an object is stored."""

    offset: int
    size: int


class _Toc(NamedTuple):
    group_name: str
    gfx_arches: tuple[str, ...]
    toc: Mapping[str, Mapping[str, _TocEntry]]
    """The entries by name, and then by arch."""
    kbake_package_version: str = ""
    compression_scheme: str = "none"
    zstd_offset: int | None = None
    zstd_size: int | None = None
    blobs: tuple[_Span, ...] = ()


class _Listing(NamedTuple):
    """A name for an object, with what the table of contents says of that object."""

    entry: RocmEntry
    size: int | None
    sha256: str | None


class Kpack:
    format = "kpack"
    num_cu: int | None = None

    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file, self._damage("its table of contents"):
            toc_offset, toc = self._read_toc(file)
            self.name: str | None = toc.group_name
            self.version: str | None = toc.kbake_package_version or None
            self.archs = list(toc.gfx_arches)
            if (scheme := toc.compression_scheme) not in ("none", ZSTD):
                raise ArchiveError(f"{path}: unknown compression {brief(scheme)}; kbake reads none and {ZSTD}")
            self._is_compressed = scheme == ZSTD
            self._spans = _frames(file, toc, toc_offset) if self._is_compressed else toc.blobs
            if not all(HEADER.size <= offset <= offset + size <= toc_offset for offset, size in self._spans):
                raise ValueError("an object lies outside the payload")
            self._listings = self._by_ordinal(toc)

    def objects(self) -> Iterator[RocmObject]:
        with open(self.path, "rb") as file:
            for ordinal, listings in sorted(self._listings.items()):
                span, first = self._spans[ordinal], listings[0]
                with self._damage(f"the entry {brief(first.entry.name)}"):
                    file.seek(span.offset)
                    code = file.read(_size(span.size))
                    if self._is_compressed:
                        code = _unpack(code, _size(first.size))
                    actual = sha256(code)
                    for each in listings:
                        if each.size not in (None, len(code)) or each.sha256 not in (None, actual):
                            raise ValueError("its size or SHA-256 is not the listed one")
                yield RocmObject([each.entry for each in listings], code, span.size)

    def check(self) -> None:
        for entry in (each.entry for listings in self._listings.values() for each in listings):
            if entry.arch not in self.archs:
                raise ArchiveError(
                    f"{self.path}: {brief(entry.name)} is for {brief(entry.arch)}, which gfx_arches does not list, "
                    "so the loader would miss it; build the file again"
                )

    def serves(self, arch: str) -> bool:
        return arch in self.archs

    def _read_toc(self, file: IO[bytes]) -> tuple[int, _Toc]:
        magic, version, offset = HEADER.unpack(file.read(HEADER.size))
        if magic != MAGIC:
            raise ArchiveError(f"{self.path}: it does not start as a kpack does; fetch or build it again")
        if version != VERSION:
            raise ArchiveError(f"{self.path}: kpack version {version}, where kbake reads {VERSION}; upgrade kbake")
        size = os.fstat(file.fileno()).st_size - offset
        if size <= 0:
            raise ValueError("it would start past the end of the file")
        file.seek(offset)
        return offset, decode(_Toc, msgpack.unpackb(file.read(_size(size, MAX_TOC_BYTES))))

    def _by_ordinal(self, toc: _Toc) -> dict[int, list[_Listing]]:
        listings: dict[int, list[_Listing]] = defaultdict(list)
        for name, by_arch in toc.toc.items():
            group = name.partition("/" if self.version else "#")[0]
            for arch, each in by_arch.items():
                if not 0 <= each.ordinal < len(self._spans):
                    raise ValueError(f"{brief(name)} names an object that is not there")
                if self._is_compressed and each.original_size is None:  # the C reader needs it to unpack a frame
                    raise ValueError(f"{brief(name)} has no original_size")
                checksum = decode(_OwnMetadata, each.metadata).sha256 if self.version else None
                listing = _Listing(RocmEntry(name, None, arch, group), each.original_size, checksum)
                listings[each.ordinal].append(listing)
        return listings

    @contextmanager
    def _damage(self, part: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            cause = str(error)[:200] or "not MessagePack"
            raise ArchiveError(
                f"{self.path}: cut short or damaged in {part} ({cause}); fetch or build it again"
            ) from None


def _unpack(frame: bytes, size: int) -> bytes:
    if zstandard.frame_content_size(frame) not in (size, -1):
        raise ValueError("its size is not the listed one")
    return zstandard.ZstdDecompressor().decompress(frame, max_output_size=size)


def _frames(file: IO[bytes], toc: _Toc, toc_offset: int) -> tuple[_Span, ...]:
    """The payload is a count, and then each zstd frame after its length."""
    start, total = _size(toc.zstd_offset, toc_offset), _size(toc.zstd_size, toc_offset)
    position = file.seek(start) + LENGTH.size
    (count,) = LENGTH.unpack(file.read(LENGTH.size))
    spans = []
    for _ in range(_size(count, MAX_OBJECTS)):
        (length,) = LENGTH.unpack(file.read(LENGTH.size))
        spans.append(_Span(position + LENGTH.size, length))
        position = file.seek(length, os.SEEK_CUR)
    if position != start + total:
        raise ValueError("the frames do not fill zstd_size")
    return tuple(spans)


def _size(size: int | None, limit: int = MAX_MEMBER_BYTES) -> int:
    if size is None:
        raise ValueError("a size or an offset is missing")
    if not 0 <= size <= limit:
        raise ValueError(f"{size:,} is outside the limit of {limit:,}")
    return size
