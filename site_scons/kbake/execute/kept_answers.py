"""What programs and libraries have answered before: in this tree's store, or else in the shared cache."""

import os
import re
from typing import NamedTuple, TypeVar

import zstandard

from kbake.execute.result import JobInputs
from kbake.execute.shared_answers import SharedAnswers
from kbake.model.digest import digest
from kbake.store.places import PROJECT_NAME, Places
from kbake.store.results import Store
from kbake.store.snapshot import Inputs, Snapshot

_NO_FILES = JobInputs(Inputs({}), (), volatile=False)

T = TypeVar("T")


class Output(NamedTuple):
    """What a program has printed or noted."""

    text: bytes
    observed: Inputs


class _StoredOutput(NamedTuple):
    packed: bytes
    observed: Inputs


class KeptAnswers:
    def __init__(self, store: Store, snapshot: Snapshot, places: Places, shared: SharedAnswers | None) -> None:
        self.places = places
        self._store = store
        self._snapshot = snapshot
        self._shared = shared

    def get(self, group: str, question: object, kind: type[T]) -> T | None:
        """An answer that depends on no file. The cache is asked once for all the questions of a group."""
        answer = self._store.get(key := digest(group, question), kind)
        if found := self._shared and self._shared.get(group, key, kind, by_python=False):
            if answer is None:
                self._store.put(key, answer := found[0])
        elif self._shared and answer is not None:
            self._shared.put(group, key, answer, _NO_FILES)
        return answer

    def put(self, group: str, question: object, answer: object) -> None:
        self._store.put(key := digest(group, question), answer)
        if self._shared:
            self._shared.put(group, key, answer, _NO_FILES)

    def output(self, command: object) -> Output | None:
        """What a command gave when the files that it was seen to read were as they are now."""
        stored = self._store.get(key := self._local_key(command), _StoredOutput)
        if stored and self._snapshot.first_change(stored.observed):
            stored = None
        shared = self._shared and self._shared.get(self.places.digest(command), "", bytes, by_python=True)
        if shared and not stored:
            self._store.put(key, stored := _StoredOutput(shared[0], shared[1].files))
        if not stored:
            return None
        output = Output(zstandard.decompress(stored.packed), stored.observed)
        if not shared:
            self._share(command, output, stored.packed)
        return output

    def put_output(self, command: object, output: Output) -> None:
        self._store.put(
            self._local_key(command), stored := _StoredOutput(zstandard.compress(output.text), output.observed)
        )
        self._share(command, output, stored.packed)

    def _local_key(self, command: object) -> str:
        return digest("output", self.places.folders, command)

    def _share(self, command: object, output: Output, packed: bytes) -> None:
        if self._shared:
            fixed, name = self.places.named_in(output.text), os.fsencode(os.path.basename(self._snapshot.root))
            if re.search(rb"(?<!\w)%b(?!\w)" % re.escape(name), output.text):
                fixed.add(PROJECT_NAME)
            self._shared.put(self.places.digest(command), "", packed, JobInputs(output.observed, (), False), fixed)
