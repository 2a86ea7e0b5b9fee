"""Reads MIOpen's kernel DBs: a system's .kdb, or a user's .ukdb."""

import bz2
import hashlib
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from kbake.archive.layout import MAX_MEMBER_BYTES
from kbake.formats.rocm_file import RocmEntry, RocmObject
from kbake.libraries.miopen.kdb.names import parse_stem, stem
from kbake.libraries.miopen.use import BuiltFor
from kbake.model.errors import ArchiveError, KbakeError, brief
from kbake.model.target import TargetId

MAGIC = b"SQLite format 3\0"
_SMALLEST_PAGE = 512
_TYPES = (str, str, bytes, str, int)


class KdbRow(NamedTuple):
    name: str
    args: str
    blob: bytes
    md5: str
    size: int
    """The size of the object, or 0 where the blob is not compressed."""

    def code(self) -> bytes:
        """The object, checked as MIOpen checks it."""
        code = self.blob
        if not 0 <= self.size <= MAX_MEMBER_BYTES:
            raise KbakeError(f"its size is {self.size:,} bytes, outside the limit of {MAX_MEMBER_BYTES:,}")
        if self.size:
            decompressor = bz2.BZ2Decompressor()
            try:
                code = decompressor.decompress(self.blob, self.size + 1)
            except OSError:
                raise KbakeError("its blob is not bzip2 data") from None
            if len(code) > self.size or not decompressor.eof:
                raise KbakeError(f"its blob does not unpack to {self.size:,} bytes")
        if hashlib.md5(code, usedforsecurity=False).hexdigest() != self.md5:
            raise KbakeError("its MD5 is not the row's")
        return code


def rows(path: str) -> Iterator[KdbRow]:
    """Every row in stored order, one in memory at a time. Blobs stay packed until `KdbRow.code` is called."""
    with _connection(path) as database:
        query = "SELECT kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size FROM kern_db"
        for cells in database.execute(f"{query} ORDER BY rowid"):
            if tuple(map(type, cells)) != _TYPES:
                raise sqlite3.DataError(f"the row {brief(cells[0])} has a cell of the wrong type")
            yield KdbRow(*cells)


def built_for(path: str) -> BuiltFor | None:
    """The MIOpen that was asked for its kernels, if one was."""
    with _connection(path) as database:
        if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'kbake_miopen'").fetchone():
            return None
        found = database.execute(f"SELECT {', '.join(BuiltFor._fields)} FROM kbake_miopen")
        return next((BuiltFor(str(a), str(b), str(c), bool(d)) for a, b, c, d in found), None)


class KernelDb:
    """It records no arch, so that is taken from its name, or else from its keys."""

    format = "kdb"
    name: str | None = None
    version: str | None = None

    def __init__(self, path: str) -> None:
        self.path = path
        named = parse_stem(Path(path).stem)
        self._target = named[0] if named else TargetId(_keyed_processor(path))
        self.num_cu = named[1] if named else None
        self.archs = [str(self._target)]

    def objects(self) -> Iterator[RocmObject]:
        for row in rows(self.path):
            entry = RocmEntry(row.name, row.args, self.archs[0], row.name)
            try:
                yield RocmObject([entry], row.code(), len(row.blob))
            except KbakeError as error:
                raise ArchiveError(
                    f"{self.path}: damaged in the row {brief(row.name)}, {brief(row.args)} ({error}); "
                    "fetch or build it again"
                ) from None

    def check(self) -> None:
        with _connection(self.path) as database:
            (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict)
        if _start(self.path)[18:20] != b"\1\1" and not self.path.endswith(".ukdb"):
            raise ArchiveError(
                f"{self.path}: it is in WAL mode, which MIOpen cannot read in a read-only folder; "
                "run `PRAGMA journal_mode = DELETE` on it"
            )

    def serves(self, arch: str) -> bool:
        return stem(TargetId.parse(arch)) == stem(self._target)


def _keyed_processor(path: str) -> str:
    named = (re.search(r" -mcpu=(gfx[0-9a-z]+)$", row.args) for row in rows(path))
    return next((match[1] for match in named if match), "unknown")


def _start(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(100)
    except OSError as error:
        raise ArchiveError(f"{path}: {error.strerror}; give a .kdb or .ukdb file") from None


@contextmanager
def _connection(path: str) -> Iterator[sqlite3.Connection]:
    start = _start(path)
    if start.startswith(b"version https://git-lfs."):
        raise ArchiveError(f"{path}: this is a Git LFS pointer, not the kernel DB; run `git lfs pull`")
    if start.startswith(b"BZh"):
        raise ArchiveError(f"{path}: the file is compressed; unpack it with `bunzip2 --keep`")
    if not start.startswith(MAGIC):
        what = "not a kernel DB" if start else "empty"
        raise ArchiveError(f"{path}: the file is {what}; give a .kdb or .ukdb file")
    if os.path.getsize(path) % _SMALLEST_PAGE:  # SQLite would fill the last page up with zeros
        raise ArchiveError(f"{path}: cut short or damaged (it ends inside a page); fetch or build it again")
    # A user DB's newest rows may be in its log. Without one, `immutable` takes no lock and leaves no side file.
    real = Path(os.path.realpath(path))
    mode = "mode=ro" if os.path.exists(f"{real}-wal") else "immutable=1"
    try:
        with closing(sqlite3.connect(f"{real.as_uri()}?{mode}", uri=True)) as database:
            if not database.execute("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'kern_db'").fetchone():
                raise ArchiveError(f"{path}: an SQLite file with no kern_db table; give a .kdb or .ukdb file")
            yield database
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise ArchiveError(f"{path}: cannot read its -wal file here; copy both to a writable folder") from None
        raise ArchiveError(f"{path}: cut short or damaged ({str(error)[:200]}); fetch or build it again") from None
