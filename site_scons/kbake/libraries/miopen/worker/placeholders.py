"""Lets every look-up of a kernel succeed, so that MIOpen never compiles and goes on to its next kernel.

MIOpen logs a key just before it looks it up. A key that the system's kernel DB lacks is put into the user's at that
moment, with a few bytes in place of code. The stand-in for HIP loads anything.
"""

import hashlib
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from kbake.libraries.miopen.problem import KernelKey

if TYPE_CHECKING:
    import sqlite3

_CODE = b"placeholder"
_SELECT = "SELECT 1 FROM kern_db WHERE kernel_name = ? AND kernel_args = ?"
_INSERT = (
    "INSERT OR IGNORE INTO kern_db (kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size) "
    "VALUES (?, ?, ?, ?, 0)"
)


class Placeholders:
    """It keeps no connection open, because one must not be used after a fork."""

    def __init__(self, cache_folder: str, kdb: str) -> None:
        self._cache_folder = cache_folder
        self._kdb = kdb
        self._user_db: Path | None = None
        self._known: dict[KernelKey, bool] = {}

    def supply(self, key: KernelKey) -> bool:
        """Tells whether a placeholder stands for the key."""
        if key not in self._known:
            self._known[key] = not self.is_in_kdb(key)
            if self._known[key]:
                self._insert(key)
        return self._known[key]

    def is_in_kdb(self, key: KernelKey) -> bool:
        if not self._kdb:
            return False
        with _connect(Path(self._kdb).as_uri() + "?immutable=1") as database:
            return bool(database.execute(_SELECT, key).fetchall())

    def _insert(self, key: KernelKey) -> None:
        self._user_db = self._user_db or next(Path(self._cache_folder).rglob("*.ukdb"), None)
        if not self._user_db:
            raise SystemExit("it keeps no kernel DB for the user, as a build without SQLite or a user DB does not")
        with _connect(self._user_db.as_uri()) as database:
            database.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
            database.execute(_INSERT, (*key, _CODE, hashlib.md5(_CODE, usedforsecurity=False).hexdigest()))


def _connect(uri: str) -> "closing[sqlite3.Connection]":
    import sqlite3  # some builds of it load the C++ library, which must wait for the `Log`

    return closing(sqlite3.connect(uri, uri=True, isolation_level=None))
