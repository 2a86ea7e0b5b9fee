"""Reads rocm-kpack's archives, version 1, whoever wrote them."""

import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeVar

import msgpack
import zstandard

from kbake.archive.layout import MAX_MEMBER_BYTES
from kbake.export.foreign import Entry, Payload
from kbake.export.kpack import HEADER, LENGTH, MAGIC, MAX_OBJECTS, VERSION, ZSTD
from kbake.model.digest import sha256
from kbake.model.errors import ArchiveError, brief

MAX_TOC_BYTES = 512 << 20

_DAMAGE = (struct.error, zstandard.ZstdError, msgpack.UnpackException, ValueError, LookupError, TypeError)
T = TypeVar("T")


class Kpack:
    format = "kpack"
    num_cu: int | None = None

    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file, self._damage("its table of contents"):
            toc = self._read_toc(file)
            self.name: str | None = _typed(toc["group_name"], str)
            self.version: str | None = _typed(toc.get("kbake_package_version", ""), str) or None
            self.archs = [_typed(arch, str) for arch in _typed(toc["gfx_arches"], list)]
            self._scheme = toc.get("compression_scheme", "none")
            if self._scheme not in ("none", ZSTD):
                raise ArchiveError(f"{path}: unknown compression {brief(self._scheme)}; kbake reads none and {ZSTD}")
            self._spans = self._locate(file, toc)
            self._entries: dict[int, list[tuple[Entry, int | None, object]]] = defaultdict(list)
            for name, by_arch in _typed(toc["toc"], dict).items():
                group = _typed(name, str).partition("/" if self.version else "#")[0]
                for arch, cells in _typed(by_arch, dict).items():
                    if not 0 <= (ordinal := _typed(cells["ordinal"], int)) < len(self._spans):
                        raise ValueError(f"{brief(name)} names an object that is not there")
                    # The C reader needs the size to unpack a frame. Only our own metadata has a known meaning.
                    size = cells["original_size"] if self._scheme == ZSTD else cells.get("original_size")
                    checksum = cells["metadata"]["sha256"] if self.version else None
                    self._entries[ordinal].append((Entry(name, None, _typed(arch, str), group), size, checksum))

    def payloads(self) -> Iterator[Payload]:
        with open(self.path, "rb") as file:
            for ordinal, listed in sorted(self._entries.items()):
                offset, length = self._spans[ordinal]
                with self._damage(f"the entry {brief(listed[0][0].name)}"):
                    file.seek(offset)
                    code = file.read(_size(length))
                    if self._scheme == ZSTD:
                        code = _unpack(code, _size(listed[0][1]))
                    actual = sha256(code)
                    for _, size, checksum in listed:
                        if size not in (None, len(code)) or checksum not in (None, actual):
                            raise ValueError("its size or SHA-256 is not the listed one")
                yield Payload([entry for entry, _, _ in listed], code, length)

    def check(self) -> None:
        for entry in (entry for listed in self._entries.values() for entry, _, _ in listed):
            if entry.arch not in self.archs:
                raise ArchiveError(
                    f"{self.path}: {brief(entry.name)} is for {brief(entry.arch)}, which gfx_arches does not list, "
                    "so the loader would miss it; build the file again"
                )

    def serves(self, arch: str) -> bool:
        return arch in self.archs

    def _read_toc(self, file: IO[bytes]) -> dict[str, Any]:
        magic, version, self._toc_offset = HEADER.unpack(file.read(HEADER.size))
        if (magic, version) != (MAGIC, VERSION):
            raise ArchiveError(f"{self.path}: kpack version {version}, where kbake reads {VERSION}; upgrade kbake")
        size = os.fstat(file.fileno()).st_size - self._toc_offset
        if size <= 0:
            raise ValueError("it would start past the end of the file")
        file.seek(self._toc_offset)
        return _typed(msgpack.unpackb(file.read(_size(size, MAX_TOC_BYTES))), dict)

    def _locate(self, file: IO[bytes], toc: dict[str, Any]) -> list[tuple[int, int]]:
        """Each object's offset and stored length."""
        if self._scheme == ZSTD:
            spans = []
            position = file.seek(_size(toc["zstd_offset"], self._toc_offset)) + LENGTH.size
            for _ in range(_size(LENGTH.unpack(file.read(LENGTH.size))[0], MAX_OBJECTS)):
                (length,) = LENGTH.unpack(file.read(LENGTH.size))
                spans.append((position + LENGTH.size, length))
                position = file.seek(length, os.SEEK_CUR)
            if position != toc["zstd_offset"] + toc["zstd_size"]:
                raise ValueError("the frames do not fill zstd_size")
        else:
            spans = [(_typed(blob["offset"], int), _typed(blob["size"], int)) for blob in toc["blobs"]]
        if not all(HEADER.size <= offset <= offset + length <= self._toc_offset for offset, length in spans):
            raise ValueError("an object lies outside the payload")
        return spans

    @contextmanager
    def _damage(self, part: str) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            cause = f"no {error}" if isinstance(error, KeyError) else str(error)[:200] or "not MessagePack"
            raise ArchiveError(
                f"{self.path}: cut short or damaged in {part} ({cause}); fetch or build it again"
            ) from None


def _unpack(frame: bytes, size: int) -> bytes:
    if zstandard.frame_content_size(frame) not in (size, -1):
        raise ValueError("its size is not the listed one")
    return zstandard.ZstdDecompressor().decompress(frame, max_output_size=size)


def _size(value: object, limit: int = MAX_MEMBER_BYTES) -> int:
    if not 0 <= (size := _typed(value, int)) <= limit:
        raise ValueError(f"{size:,} is outside the limit of {limit:,}")
    return size


def _typed(value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, found {type(value).__name__}")
    return value
