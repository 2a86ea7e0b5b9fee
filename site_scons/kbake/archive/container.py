"""The ZIP file of an archive: its manifest, and its members, checked as they are read."""

from __future__ import annotations

import io
import json
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import zstandard

from kbake.archive import layout
from kbake.archive.manifest import Manifest
from kbake.model.digest import sha256
from kbake.model.errors import ArchiveError, KbakeError, brief
from kbake.model.record import decode

# What the ZIP, JSON, MessagePack and zstd readers, and code that trusts their shapes, raise on bad bytes.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, zstandard.ZstdError, struct.error, EOFError, OSError),
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError),
)


class Container:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._file = _PositionedFile(os.open(path, os.O_RDONLY | os.O_NONBLOCK))  # a pipe would wait for a writer
        except OSError as error:
            raise ArchiveError(f"{path}: {error.strerror}; give an archive, or a folder of them") from None
        if not stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            raise ArchiveError(f"{path}: this is not a regular file; give an archive, or a folder of them")
        start = self._file.read(32)
        if start.startswith(b"version https://git-lfs."):
            raise ArchiveError(f"{path}: this is a Git LFS pointer, not the archive; run `git lfs pull`")
        if not start.startswith(b"PK"):
            what = "not a kbake archive" if start else "empty"
            raise ArchiveError(f"{path}: the file is {what}; give a file that `scons package` wrote")
        with self.damage("its directory"):
            self._opened = (os.getpid(), _open_zip(self._file))
        with self.damage(layout.MANIFEST):
            self.manifest = self._read_manifest()

    @contextmanager
    def damage(self, part: str) -> Iterator[None]:
        """Turns whatever goes wrong in reading a part into one message.

        Nothing may be written inside this block, or a full disk would be reported as a damaged archive.
        """
        try:
            yield
        except ArchiveError:
            raise
        except (*_DAMAGE, KbakeError) as error:
            raise ArchiveError(
                f"{self.path}: cut short or damaged in {part} ({str(error)[:200]}); fetch or build it again"
            ) from None

    def names(self) -> list[str]:
        return self._zip.namelist()

    def member(self, name: str) -> bytes:
        """A member, unpacked."""
        with self.damage(name):
            return zstandard.ZstdDecompressor().decompress(self._checked_frame(name))

    def part_of_member(self, name: str, offset: int, size: int) -> bytes:
        """Unpacks no further than the part's end."""
        with self.damage(name), zstandard.ZstdDecompressor().stream_reader(self._checked_frame(name)) as stream:
            if not 0 <= offset <= offset + size <= self.manifest.members[name].unpacked_size:
                raise ValueError("an object lies outside it")
            stream.seek(offset)
            return stream.read(size)

    def manifest_json(self) -> object:
        """The manifest as plain data, with the keys that this kbake does not know; None if there is none."""
        if layout.MANIFEST not in self.names():
            return None
        return json.loads(self._raw(layout.MANIFEST, layout.MAX_MANIFEST_BYTES))

    def close(self) -> None:
        self._file.close()
        if own_file := self._opened[1].fp:
            own_file.close()

    @property
    def _zip(self) -> zipfile.ZipFile:
        """A forked process gets its own, because another thread may have held the parent's lock at the fork."""
        if self._opened[0] != os.getpid():
            self._opened = (os.getpid(), _open_zip(_PositionedFile(os.dup(self._file.fileno()))))
        return self._opened[1]

    def _checked_frame(self, name: str) -> bytes:
        listed = self.manifest.members[name]
        packed = self._raw(name, 2 * layout.MAX_MEMBER_BYTES)
        if sha256(packed) != listed.sha256:
            raise ValueError("its SHA-256 is not the manifest's")
        if zstandard.frame_content_size(packed) != listed.unpacked_size:
            raise ValueError("its unpacked size is not the manifest's")
        return packed

    def _raw(self, name: str, limit: int) -> bytes:
        info = self._zip.getinfo(name)
        self._check_size(name, info.file_size, limit)
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("unknown compression")
        with self._zip.open(info) as member:
            return member.read(info.file_size + 1)

    def _read_manifest(self) -> Manifest:
        data = self.manifest_json()
        if not isinstance(data, dict) or data.get("format") != layout.FORMAT:
            raise ArchiveError(
                f"{self.path}: a ZIP file with no kbake manifest; give a file that `scons package` wrote"
            )
        # The version is looked at first, because another version's manifest may have any shape.
        if data["format_version"] not in layout.READABLE_VERSIONS:
            raise ArchiveError(
                f"{self.path}: format version {brief(data['format_version'])}, "
                f"where this kbake reads up to {layout.FORMAT_VERSION}; upgrade kbake"
            )
        manifest = decode(Manifest, data)
        for name, member in manifest.members.items():
            self._check_size(name, member.unpacked_size, layout.MAX_MEMBER_BYTES)
        total = sum(member.unpacked_size for member in manifest.members.values())
        self._check_size("the archive", total, layout.MAX_UNPACKED_BYTES)
        return manifest

    def _check_size(self, what: str, size: int, limit: int) -> None:
        if not 0 <= size <= limit:
            raise ArchiveError(
                f"{self.path}: {what} unpacks to {size:,} bytes, over the limit of {limit:,}; "
                "kbake writes no such file, so fetch or build it again"
            )


def _open_zip(file: _PositionedFile) -> zipfile.ZipFile:
    """Names that are not marked as UTF-8 are ASCII. Their default codec would have to be imported."""
    return zipfile.ZipFile(file, metadata_encoding="latin-1")


class _PositionedFile(io.RawIOBase):
    """Keeps its own position, so that processes forked after `open` do not move each other's."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._position = 0

    def fileno(self) -> int:
        return self._descriptor

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, os.fstat(self._descriptor).st_size)[whence]
        if position < 0:
            raise OSError("a position before the file's start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        left = max(0, os.fstat(self._descriptor).st_size - self._position)
        data = os.pread(self._descriptor, left if size < 0 else min(size, left), self._position)
        self._position += len(data)
        return data

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
        super().close()
