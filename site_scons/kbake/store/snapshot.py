"""The inputs of one build, each looked at once.

Content decides. A file's hash is remembered between builds under its inode, size and both times;
the change time cannot be set, so an edit that keeps size and mtime still shows.
"""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kbake.model.digest import digest, sha256
from kbake.model.errors import KbakeError, describe_os_error
from kbake.store.record import read_record, write_record

State = str | None
"""A file's SHA-256, or a listing's where the path ends in a slash; None where there is no file."""

Signature = tuple[int, ...] | None

# A second write within one tick of a file system's clock leaves the times as they were.
_TICK_NS = 25_000_000
_COARSE_TICK_NS = 2_000_000_000


class InputChanged(KbakeError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{os.path.normpath(path)} changed during the build; run the build again")


class _Seen(NamedTuple):
    state: State
    signature: Signature
    since_ns: int
    """From this moment on, any write would have changed the signature."""


class Snapshot:
    def __init__(self, root: str, hashes_path: str) -> None:
        self.root = root
        self._hashes_path = hashes_path
        self._hashes: dict[str, tuple[Signature, str]] = read_record(hashes_path, "hashes") or {}
        self._hashed_anew = False
        self._seen: dict[str, _Seen] = {}
        self._listings: dict[str, list[str]] = {}

    def state(self, path: str) -> State:
        if path.endswith("/"):
            return digest(self.names(path))
        return (self._seen.get(path) or self._seen.setdefault(path, self._look(path))).state

    def names(self, folder: str) -> list[str]:
        folder = os.path.join(folder, "")
        if folder not in self._listings:
            try:
                self._listings[folder] = sorted(os.listdir(os.path.join(self.root, folder)))
            except (FileNotFoundError, NotADirectoryError):
                self._listings[folder] = []
        return self._listings[folder]

    def read(self, path: str, limit: int) -> bytes:
        try:
            with open(os.path.join(self.root, path), "rb") as file:
                if (size := os.fstat(file.fileno()).st_size) > limit:
                    raise KbakeError(f"{path}: {size:,} bytes is over the limit of {limit:,}; split the file")
                state, data = self.state(path), file.read(size + 1)
        except OSError as error:
            raise KbakeError(f"cannot read {path}: {error.strerror}; check the path and its permissions") from None
        if sha256(data) != state:
            raise InputChanged(path)
        return data

    def first_change(self, inputs: Mapping[str, State]) -> str | None:
        """What is no longer as it was, in words; None if nothing."""
        for path, before in inputs.items():
            if (now := self.state(path)) != before:
                verb = "appeared" if before is None else "was deleted" if now is None else "changed"
                return f"{os.path.normpath(path)} {verb}"
        return None

    def steady_since(self, paths: Iterable[str], moment_ns: int) -> bool:
        """Whether the files have surely been as this snapshot has them from that moment until now.

        If not, but their content is still the same, the caller can try again. Other content raises.
        """
        steady = True
        for path in paths:
            seen = self._seen[path]
            if self._signature(path) != seen.signature:
                now = self._look(path)
                if now.state != seen.state:
                    raise InputChanged(path)
                self._seen[path], steady = now, False
            steady = steady and seen.since_ns <= moment_ns
        return steady

    def rewritten(self, path: str) -> State:
        """Looks again at a file that the build itself has written."""
        self._seen[path] = self._look(path)
        return self._seen[path].state

    def save(self) -> None:
        if self._hashed_anew:
            alive = {path: each for path, each in self._hashes.items() if self._signature(path) == each[0]}
            write_record(self._hashes_path, "hashes", alive)

    def _signature(self, path: str) -> Signature:
        try:
            found = os.stat(path if path.startswith("/") else f"{self.root}/{path}")
        except OSError:
            return None
        if not stat.S_ISREG(found.st_mode):
            return None
        return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)

    def _look(self, path: str) -> _Seen:
        for _ in range(5):
            signature = self._signature(path)
            if signature is None:
                return _Seen(None, None, 0)
            tick = _TICK_NS if signature[3] % 1_000_000_000 else _COARSE_TICK_NS
            settled_ns = signature[3] + tick
            known = self._hashes.get(path)
            if known and known[0] == signature:
                return _Seen(known[1], signature, min(settled_ns, time.time_ns()))
            if (wait_ns := min(settled_ns - time.time_ns(), tick)) > 0:
                time.sleep(wait_ns / 1e9)
            since_ns = min(settled_ns, time.time_ns())
            try:
                with open(os.path.join(self.root, path), "rb") as file:
                    state = hashlib.file_digest(file, "sha256").hexdigest()
            except FileNotFoundError:
                continue
            except OSError as error:
                raise KbakeError(f"cannot read {describe_os_error(error)}; check its permissions") from None
            if self._signature(path) == signature:
                self._hashes[path], self._hashed_anew = (signature, state), True
                return _Seen(state, signature, since_ns)
        raise InputChanged(path)


class Watch:
    """`Files` over a snapshot. `inputs` gathers all that was asked."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.inputs: dict[str, State] = {}

    def state(self, path: str) -> State:
        state = self.inputs[path] = self._snapshot.state(path)
        return state

    def is_file(self, path: str) -> bool:
        return not path.endswith("/") and self.state(path) is not None

    def read(self, path: str, limit: int) -> bytes:
        data = self._snapshot.read(path, limit)
        self.state(path)
        return data

    def names(self, folder: str) -> list[str]:
        self.state(os.path.join(folder, ""))
        return self._snapshot.names(folder)
