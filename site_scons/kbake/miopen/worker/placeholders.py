"""Lets every look-up of a kernel succeed, so that MIOpen never compiles and goes on to its next kernel.

MIOpen logs a key just before it looks it up. A key that the system's kernel DB lacks is put into the user's at that
moment, with a few bytes in place of code. The stand-in for HIP loads anything.
"""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from kbake.miopen.worker.messages import KernelKey

if TYPE_CHECKING:
    import sqlite3

_CODE = b"placeholder"
_INSERT = (
    "INSERT INTO kern_db (kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size) VALUES (?, ?, ?, ?, 0)"
)


class Placeholders:
    def __init__(self, cache_folder: str, kdb: str) -> None:
        self._cache_folder = cache_folder
        self._kdb = kdb
        self._added: set[KernelKey] = set()

    def supply(self, key: KernelKey) -> bool:
        """Tells whether a placeholder stands for the key."""
        if key not in self._added and not self._is_in_kdb(key):
            self._user_db.execute(_INSERT, (*key, _CODE, hashlib.md5(_CODE, usedforsecurity=False).hexdigest()))
            self._added.add(key)
        return key in self._added

    def _is_in_kdb(self, key: KernelKey) -> bool:
        query = "SELECT 1 FROM kern_db WHERE kernel_name = ? AND kernel_args = ?"
        return bool(self._kdb and self._system_db.execute(query, key).fetchall())

    @cached_property
    def _system_db(self) -> "sqlite3.Connection":
        return _connect(Path(self._kdb).as_uri() + "?immutable=1")

    @cached_property
    def _user_db(self) -> "sqlite3.Connection":
        if not (path := next(Path(self._cache_folder).rglob("*.ukdb"), None)):
            raise SystemExit("it keeps no kernel DB for the user, as a build without SQLite or a user DB does not")
        connection = _connect(path.as_uri())
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
        return connection


def _connect(uri: str) -> "sqlite3.Connection":
    import sqlite3  # some builds of it load the C++ library, which must wait for the `Log`

    return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
