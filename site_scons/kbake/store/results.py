"""Results by key, one file each: nothing to lock, and no damage reaches a second entry."""

import os
from contextlib import suppress
from typing import TypeVar

from kbake.model.record import RecordError, decode
from kbake.store.record import read_record, write_record

T = TypeVar("T")


def entry_path(folder: str, key: str) -> str:
    return f"{folder}/{key[:2]}/{key}"


class Store:
    """An entry's modification time is its last use, which `kbake gc` goes by."""

    def __init__(self, folder: str, *, read_only: bool = False) -> None:
        self.folder = folder
        self.read_only = read_only

    def last_use(self, key: str) -> float | None:
        """When an entry was last used. It is None if there is no entry. An entry that is there may still be damaged."""
        try:
            return os.stat(entry_path(self.folder, key)).st_mtime
        except OSError:
            return None

    def has(self, key: str) -> bool:
        return self.last_use(key) is not None

    def mark_used(self, key: str) -> None:
        if not self.read_only:
            with suppress(OSError):
                os.utime(entry_path(self.folder, key))

    def get(self, key: str, kind: type[T]) -> T | None:
        """An entry's value. It is None if the entry is missing or damaged. Reading counts as a use."""
        if (data := read_record(entry_path(self.folder, key), key)) is None:
            return None
        self.mark_used(key)
        try:
            return decode(kind, data)
        except RecordError:
            return None

    def put(self, key: str, value: object) -> None:
        if not self.read_only:
            write_record(entry_path(self.folder, key), key, value)

    def discard(self, key: str) -> None:
        """Removes an entry that has turned out to be damaged, so that `has` no longer misleads."""
        with suppress(OSError):
            os.unlink(entry_path(self.folder, key))
