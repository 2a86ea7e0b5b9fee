"""The records under build/state, and answers that hold for as long as the files behind them stay the same."""

import os
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from kbake.model.digest import digest
from kbake.model.record import decode
from kbake.store.atomic import write_file
from kbake.store.record import read_record, seal, unseal
from kbake.store.snapshot import Inputs, RecordingFiles, Snapshot

T = TypeVar("T")


class Records:
    """Named records that only this very kbake reads back. Nothing reaches the disk before `save`."""

    def __init__(self, folder: str, snapshot: Snapshot) -> None:
        self._folder = folder
        self.own_code = _hash_of_kbake(snapshot)
        self._unsaved: dict[str, bytes] = {}

    def get(self, name: str, kind: type[T]) -> T | None:
        key = f"{self.own_code} {name}"
        sealed = self._unsaved.get(name)
        data = unseal(key, sealed) if sealed else read_record(f"{self._folder}/{name}", key)
        return None if data is None else decode(kind, data)

    def put(self, name: str, value: object) -> None:
        self._unsaved[name] = seal(f"{self.own_code} {name}", value)

    def save(self) -> None:
        for name, sealed in self._unsaved.copy().items():
            write_file(f"{self._folder}/{name}", sealed)
            if self._unsaved.get(name) is sealed:
                self._unsaved.pop(name, None)


class _Answer(NamedTuple):
    context: str
    inputs: Inputs
    value: object


class Memo:
    def __init__(self, records: Records, snapshot: Snapshot) -> None:
        self._records = records
        self._snapshot = snapshot

    def get(self, name: str, kind: type[T], context: object) -> T | None:
        """The answer, if it was given in an equal context and none of its inputs has changed."""
        answer = self._current(name, context)
        return None if answer is None else decode(kind, answer.value)

    def put(self, name: str, context: object, inputs: Inputs, value: object) -> None:
        self._records.put(name, _Answer(digest(context), inputs, value))

    def remember(self, name: str, kind: type[T], context: object, compute: Callable[[RecordingFiles], T]) -> T:
        return self.remember_with_paths(name, kind, context, compute)[0]

    def remember_with_paths(
        self, name: str, kind: type[T], context: object, compute: Callable[[RecordingFiles], T]
    ) -> tuple[T, Iterable[str]]:
        """The answer and the paths behind it, for a further answer that builds on this one."""
        if answer := self._current(name, context):
            return decode(kind, answer.value), answer.inputs.states
        value = compute(watch := RecordingFiles(self._snapshot))
        self.put(name, context, self._snapshot.inputs(watch.paths), value)
        return value, watch.paths

    def _current(self, name: str, context: object) -> _Answer | None:
        answer = self._records.get(name, _Answer)
        is_current = answer and answer.context == digest(context) and not self._snapshot.first_change(answer.inputs)
        return answer if is_current else None


class ChainedMemo:
    """A memo for answers that may build on any earlier one, as a compiler's identity builds on the search for it."""

    def __init__(self, memo: Memo) -> None:
        self._memo = memo
        self._paths: dict[str, None] = {}

    def remember(self, name: str, kind: type[T], context: object, compute: Callable[[RecordingFiles], T]) -> T:
        def compute_after_the_others(watch: RecordingFiles) -> T:
            value = compute(watch)
            watch.paths |= self._paths
            return value

        value, paths = self._memo.remember_with_paths(name, kind, context, compute_after_the_others)
        self._paths |= dict.fromkeys(paths)
        return value


def _hash_of_kbake(snapshot: Snapshot) -> str:
    """A version number would miss an install from a git branch, so the code itself is hashed."""
    states = []
    folders = [os.path.dirname(os.path.dirname(os.path.abspath(__file__)))]
    for folder in folders:
        for name in snapshot.names(folder):
            if name.endswith((".py", ".json", ".h", ".c")):
                states.append(snapshot.state(f"{folder}/{name}"))
            elif "." not in name and name not in ("__pycache__", "arch_profiles", "cli", "tune"):
                folders.append(f"{folder}/{name}")
    return digest(states)
