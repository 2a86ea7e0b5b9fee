"""A file that a build delivers."""

import os
from collections.abc import Callable
from contextlib import suppress

from kbake.build.workspace import Workspace
from kbake.model.digest import digest
from kbake.store.atomic import PARTIAL, replacing
from kbake.store.snapshot import State


class Output:
    def __init__(self, workspace: Workspace, path: str) -> None:
        self.path = path
        self.shown = workspace.shown(path)
        self._workspace = workspace
        self._record = f"outputs/{digest(self.shown)[:32]}"

    @property
    def state(self) -> State:
        return self._workspace.snapshot.state(self.shown)

    def is_fresh(self, context: object) -> bool:
        """Whether the file is, byte for byte, what was written for an equal context."""
        return bool(self._workspace.memo.get(self._record, context))

    def write(self, context: object, produce: Callable[[str], None]) -> None:
        """`produce` fills the path that it is given. An equal file is left alone, with its times."""
        import filecmp

        workspace = self._workspace
        if self.is_fresh(context):
            return
        self._remove_leftovers()
        with replacing(self.path) as partial:
            produce(partial)
            if os.path.isfile(self.path) and filecmp.cmp(partial, self.path, shallow=False):
                os.unlink(partial)
            else:
                with open(partial, "rb") as file:
                    os.fsync(file.fileno())
            written = os.path.exists(partial)
        if written:
            workspace.report.written.append(self.shown)
        workspace.memo.put(self._record, context, {self.shown: workspace.snapshot.rewritten(self.shown)}, True)

    def _remove_leftovers(self) -> None:
        """Removes what a killed build left of this file."""
        folder, name = os.path.split(self.path)
        with suppress(OSError):
            for each in os.listdir(folder):
                if each.startswith(f".{name}.") and each.endswith(PARTIAL):
                    os.unlink(os.path.join(folder, each))
