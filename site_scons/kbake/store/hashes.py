"""The hashes of files, remembered from build to build.

Content decides whether a file has changed. Its hash is remembered under its inode, size and both times. The change
time cannot be set, so an edit that keeps the size and the modification time still shows.
"""

import hashlib
import os
import stat
import time
from typing import NamedTuple, cast

from kbake.model.errors import KbakeError, describe_os_error
from kbake.store.record import read_record, write_record

Signature = tuple[int, int, int, int]
"""A file's inode, size, modification time and change time."""

# A second write within one tick of a file system's clock leaves the times as they were.
_TICK_NS = 25_000_000
_COARSE_TICK_NS = 2_000_000_000
_ATTEMPTS = 5


class InputChanged(KbakeError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{os.path.normpath(path)} changed during the build; run the build again")


class Observation(NamedTuple):
    """A file as it was at one moment. All fields are empty if there was none."""

    sha256: str | None = None
    signature: Signature | None = None
    identity: tuple[int, int] | None = None
    """The device and the inode, which are equal for two paths to one file."""
    since_ns: int = 0
    """A moment. From this moment on, any write would have changed the signature."""


def signature_of(status: os.stat_result) -> Signature:
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def clock_tick_ns(status: os.stat_result) -> int:
    return _TICK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS


class FileHashes:
    """Paths are absolute, or relative to `root`."""

    def __init__(self, root: str, record_path: str) -> None:
        self.root = root
        self._record_path = record_path
        self._known = cast("dict[str, tuple[Signature, str]]", read_record(record_path, "hashes") or {})
        self._has_news = False

    def signature(self, path: str) -> Signature | None:
        status = self._status(path)
        return status and signature_of(status)

    def observe(self, path: str) -> Observation:
        for _ in range(_ATTEMPTS):
            if not (status := self._status(path)):
                return Observation()
            signature, identity = signature_of(status), (status.st_dev, status.st_ino)
            settled_ns = status.st_ctime_ns + clock_tick_ns(status)
            known_signature, known_hash = self._known.get(path, (None, ""))
            if known_signature == signature:
                return Observation(known_hash, signature, identity, min(settled_ns, time.time_ns()))
            if (wait_ns := min(settled_ns - time.time_ns(), clock_tick_ns(status))) > 0:
                time.sleep(wait_ns / 1e9)
            since_ns = min(settled_ns, time.time_ns())
            try:
                with open(os.path.join(self.root, path), "rb") as file:
                    sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            except FileNotFoundError:
                continue
            except OSError as error:
                raise KbakeError(f"cannot read {describe_os_error(error)}; check its permissions") from None
            if self.signature(path) == signature:
                self._known[path], self._has_news = (signature, sha256), True
                return Observation(sha256, signature, identity, since_ns)
        raise InputChanged(path)

    def save(self) -> None:
        if self._has_news:
            current = {
                path: (signature, sha256)
                for path, (signature, sha256) in self._known.copy().items()
                if self.signature(path) == signature
            }
            write_record(self._record_path, "hashes", current)
            self._has_news = False

    def _status(self, path: str) -> os.stat_result | None:
        """The file's status. It is None unless the path leads to a regular file."""
        try:
            status = os.stat(path if path.startswith("/") else f"{self.root}/{path}")
        except (OSError, ValueError):
            return None
        return status if stat.S_ISREG(status.st_mode) else None
