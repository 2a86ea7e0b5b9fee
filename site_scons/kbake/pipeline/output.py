"""A file that a build delivers."""

import filecmp
import os
from collections.abc import Callable
from contextlib import suppress

from kbake.model.digest import digest
from kbake.store.atomic import PARTIAL, PendingFile
from kbake.store.memo import Memo
from kbake.store.snapshot import Snapshot, State


class Output:
    """It is written in two steps, so that the build tool sees it change only during the file's own action."""

    def __init__(self, path: str, shown: str, memo: Memo, snapshot: Snapshot) -> None:
        self.path = path
        self.shown = shown
        self._memo = memo
        self._snapshot = snapshot
        self._record = f"outputs/{digest(shown)[:32]}"
        self._pending: tuple[PendingFile, object] | None = None

    @property
    def state(self) -> State:
        return self._snapshot.state(self.shown)

    def is_fresh(self, context: object) -> bool:
        """Whether the file is, byte for byte, what was written for an equal context."""
        return bool(self._memo.get(self._record, bool, context))

    def prepare(self, context: object, produce: Callable[[str], None]) -> None:
        """`produce` fills the path that it is given."""
        self._remove_leftovers()
        self._pending = (file := PendingFile(self.path), context)
        try:
            with file.writing() as partial:
                produce(partial)
                with open(partial, "rb") as written:
                    os.fsync(written.fileno())
        except BaseException:
            self._pending = None
            raise

    def publish(self) -> bool:
        """Puts a prepared file in place, and tells whether that changed it. An equal file keeps its times."""
        if not self._pending:
            return False
        file, context = self._pending
        differs = not (os.path.isfile(self.path) and filecmp.cmp(file.partial, self.path, shallow=False))
        if differs:
            file.publish()
        self.discard()
        self._snapshot.rewritten(self.shown)
        self._memo.put(self._record, context, self._snapshot.inputs([self.shown]), True)
        return differs

    def discard(self) -> None:
        if self._pending:
            self._pending[0].discard()
        self._pending = None

    def _remove_leftovers(self) -> None:
        """Removes what a killed build left of this file."""
        folder, name = os.path.split(self.path)
        with suppress(OSError):
            for each in os.listdir(folder):
                if each.startswith(f".{name}.") and each.endswith(PARTIAL):
                    os.unlink(os.path.join(folder, each))
