"""Bounds a store by size or age.

It takes no lock. An entry is one file, a build makes again whatever it finds missing, and the entries that a running
build has used are kept.
"""

import os
import re
import time
from contextlib import suppress
from typing import NamedTuple

from kbake.model.errors import KbakeError
from kbake.store.atomic import PARTIAL
from kbake.store.lock import locked_since
from kbake.store.record import read_record

_ENTRY = re.compile(r"[0-9a-f]{64}")
_ABANDONED = re.compile(rf"\.[0-9a-f]{{64}}\.[0-9a-f]+{re.escape(PARTIAL)}")
_ABANDONED_AFTER_SECONDS = 3600


class Collected(NamedTuple):
    removed: int
    removed_bytes: int
    kept: int
    kept_bytes: int


def collect(folder: str, max_bytes: int | None, max_age_seconds: float | None) -> Collected:
    """Removes the least recently used entries, and nothing that is not an entry."""
    if os.path.isdir(inner := os.path.join(folder, "store")):
        folder = inner
    names = os.listdir(folder)
    shards = [name for name in names if re.fullmatch("[0-9a-f]{2}", name)]
    if names and not shards:
        raise KbakeError(f"{folder} is not a store; give a build folder, or the folder named in cache=")
    now = time.time()
    entries = []
    for shard in shards:
        with suppress(NotADirectoryError), os.scandir(os.path.join(folder, shard)) as listing:
            for entry in listing:
                with suppress(FileNotFoundError):
                    found = entry.stat()
                    if _ENTRY.fullmatch(entry.name) and entry.is_file():
                        entries.append((found.st_mtime, found.st_size, entry.path))
                    elif _ABANDONED.fullmatch(entry.name) and now - found.st_mtime > _ABANDONED_AFTER_SECONDS:
                        os.unlink(entry.path)
    total = left = sum(size for _, size, _ in entries)
    removed, count = 0, len(entries)
    build_started = locked_since(os.path.join(folder, os.pardir))
    for used, size, path in sorted(entries):
        too_old = max_age_seconds is not None and now - used > max_age_seconds
        in_use = build_started is not None and used >= build_started
        if in_use or (not too_old and (max_bytes is None or left <= max_bytes)):
            break
        left -= size
        if read_record(path, os.path.basename(path)) is None:  # only its checksum tells an entry from a stranger's file
            count, total = count - 1, total - size
            continue
        with suppress(FileNotFoundError):
            os.unlink(path)
        removed += 1
    return Collected(removed, total - left, count - removed, left)
