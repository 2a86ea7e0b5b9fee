"""Answers that hold for as long as the files behind them stay the same: the first level of freshness."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from kbake.model.digest import digest
from kbake.store.record import read_record, write_record
from kbake.store.snapshot import Snapshot, State, Watch


class Memo:
    def __init__(self, folder: str, snapshot: Snapshot, *, read_only: bool) -> None:
        self._folder = folder
        self._snapshot = snapshot
        self._read_only = read_only
        self._kbake = _own_code(snapshot)

    def load(self, name: str) -> Any:
        """What was last saved under the name by this very kbake; None if nothing was."""
        return read_record(f"{self._folder}/{name}", f"{self._kbake} {name}")

    def save(self, name: str, value: object) -> None:
        if not self._read_only:
            write_record(f"{self._folder}/{name}", f"{self._kbake} {name}", value)

    def get(self, name: str, context: object) -> Any:
        """The answer, if it was given in an equal context and none of its inputs has changed."""
        record = self.load(name)
        if not record or record["context"] != digest(context) or self._snapshot.first_change(record["inputs"]):
            return None
        return record["value"]

    def put(self, name: str, context: object, inputs: Mapping[str, State], value: object) -> None:
        self.save(name, {"context": digest(context), "inputs": inputs, "value": value})

    def remember(self, name: str, context: object, compute: Callable[[Watch], Any]) -> Any:
        value = self.get(name, context)
        if value is None:
            watch = Watch(self._snapshot)
            value = compute(watch)
            self.put(name, context, watch.inputs, value)
        return value


def _own_code(snapshot: Snapshot) -> str:
    """A version number would miss an install from a git branch, so the code itself is hashed."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    states = [
        snapshot.state(f"{package}/{part}/{name}")
        for part in snapshot.names(package)
        for name in snapshot.names(f"{package}/{part}")
        if name.endswith((".py", ".json"))
    ]
    return digest(states)
