"""Results by key, one file each: nothing to lock, and no damage reaches a second entry."""

import os
from contextlib import suppress
from typing import Any

from kbake.store.record import read_record, write_record


def entry_path(folder: str, key: str) -> str:
    return f"{folder}/{key[:2]}/{key}"


class Store:
    """An entry's modification time is its last use, which `kbake gc` goes by."""

    def __init__(self, folder: str, *, read_only: bool = False) -> None:
        self.folder = folder
        self.read_only = read_only

    def has(self, key: str) -> bool:
        """Whether there is an entry, sound or not. Asking counts as a use."""
        path = entry_path(self.folder, key)
        if not self.read_only:
            with suppress(OSError):
                os.utime(path)
                return True
        return os.path.exists(path)

    def get(self, key: str) -> Any:
        return read_record(entry_path(self.folder, key), key) if self.has(key) else None

    def put(self, key: str, value: object) -> None:
        if not self.read_only:
            write_record(entry_path(self.folder, key), key, value)
