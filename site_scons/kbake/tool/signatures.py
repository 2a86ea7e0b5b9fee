"""SCons's signature database, for a project's own builders, kept like kbake's other records.

The stock one is a pickle that is trusted as it is read, and is created even by a dry run.
"""

from contextlib import suppress

from kbake.model.errors import KbakeError
from kbake.model.record import decode
from kbake.store.record import read_record, write_record


class Signatures(dict[str, bytes]):
    """Stands in for both the `dbm_module` of `SConsignFile` and the database that it opens."""

    def __init__(self, path: str, *, read_only: bool) -> None:
        super().__init__(decode(dict[str, bytes], read_record(path, "signatures") or {}))
        self._path = path
        self._read_only = read_only
        self._saved = dict(self)

    def open(self, *_: object) -> "Signatures":
        return self

    def sync(self) -> None:
        if not self._read_only and self != self._saved:
            with suppress(KbakeError):  # without it, SCons builds again
                write_record(self._path, "signatures", dict(self))
