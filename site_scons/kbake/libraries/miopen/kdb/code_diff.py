"""Compares two kernel DBs by the machine code of each key, which is its object's `.text` section.

Two compilers seldom make the same bytes, because an object also records who made it. They often make the same code.
"""

import os
from typing import NamedTuple

from kbake.backends.machine_code import text_sections
from kbake.libraries.miopen.kdb.names import kernel_db_paths
from kbake.libraries.miopen.kdb.reader import KernelDb
from kbake.libraries.miopen.kdb.writer import KdbKey
from kbake.model.digest import sha256
from kbake.model.errors import ArchiveError, KbakeError


class CodeDiff(NamedTuple):
    """Its fields are the JSON keys of `kbake diff --code`."""

    same: int
    changed: list[KdbKey]
    removed: list[KdbKey]
    added: list[KdbKey]


def compare_code(old_path: str, new_path: str) -> CodeDiff:
    """Each path is a kernel DB, or a folder of them. Two files are compared whatever their names."""
    is_pair = not (os.path.isdir(old_path) or os.path.isdir(new_path))
    old, new = (_code_hashes(path, by_device=not is_pair) for path in (old_path, new_path))
    changed = [key for key in old if new.get(key, old[key]) != old[key]]
    keys = (changed, old.keys() - new.keys(), new.keys() - old.keys())
    return CodeDiff(len(old.keys() & new.keys()) - len(changed), *(sorted(key for _, key in each) for each in keys))


def _code_hashes(path: str, *, by_device: bool) -> dict[tuple[str, KdbKey], str]:
    """The hashes of the code, by the arch that the file is for, which is empty unless `by_device`, and by key."""
    hashes = {}
    for database in map(KernelDb, kernel_db_paths(path)):
        for found in database.objects():
            (entry,) = found.entries
            try:
                code = b"".join(text_sections(found.code))
            except KbakeError as error:
                raise ArchiveError(f"{database.path}: {entry}: {error}; compare without --code") from None
            hashes[entry.arch if by_device else "", KdbKey(entry.name, entry.args or "")] = sha256(code)
    return hashes
