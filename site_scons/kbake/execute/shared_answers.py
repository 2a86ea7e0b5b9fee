"""Answers in the shared cache that hold for as long as the files behind them are the same.

One entry has a whole group of answers, such as the scans of a source's jobs, and lists each set of files once. So a
group costs one request. Builds that write an entry at the same moment may lose each other's answers, which then are
worked out again.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from kbake.execute.once import Once
from kbake.execute.result import JobInputs
from kbake.model.digest import digest
from kbake.model.record import RecordError, decode
from kbake.store.elsewhere import same_here
from kbake.store.places import HOME, PROJECT, Places, innermost
from kbake.store.snapshot import Snapshot

_MOST_VERSIONS = 4
"""An entry keeps this many answers to one question, for the builds of other branches."""
_MOST_READINGS, _MOST_ANSWERS = 10_000, 500_000
_WORTH_MERGING = 3

T = TypeVar("T")


class GroupCache(Protocol):
    read_only: bool

    def ask_group(self, key: str) -> None: ...

    def take_group(self, key: str) -> object: ...

    def put_group(self, key: str, value: object) -> None: ...


class _Reading(NamedTuple):
    """The answers that came of one set of files."""

    inputs: JobInputs
    folders: Mapping[str, str]
    """The places of the build that read the files."""
    fixed: tuple[str, ...]
    """The names of those that a reader must have too, because a file or an answer spells them out."""
    answers: dict[str, object]


class _Entry(NamedTuple):
    readings: tuple[_Reading, ...]
    """The newest comes first."""
    by_question: Mapping[str, list[_Reading]]


class SharedAnswers:
    def __init__(self, cache: GroupCache, snapshot: Snapshot, places: Places, owner: object) -> None:
        """Only builds with the same `owner` read the entries."""
        self.places = places
        self._cache = cache
        self._snapshot = snapshot
        self._owner = owner
        self._entries = Once[_Entry]()
        self._checked = Once[JobInputs | None]()
        self._fixed_by_files = Once[tuple[JobInputs, set[str]]]()
        self._new: dict[str, dict[tuple[int, tuple[str, ...]], _Reading]] = defaultdict(dict)
        self._flushed: dict[str, list[_Reading]] = {}
        self._lock = threading.Lock()

    def expect(self, group: str) -> None:
        """Starts to fetch a group's entry."""
        if (key := self._key(group)) not in self._entries:
            self._cache.ask_group(key)

    def get(self, group: str, question: str, kind: type[T], *, by_python: bool) -> tuple[T, JobInputs] | None:
        """An answer whose files are the same here, with those. `by_python` tells that a program may have read them."""
        entry = self._entries.get(key := self._key(group), partial(self._load, key))
        for reading in entry.by_question.get(question, ()):
            if inputs := self._checked.get(id(reading), partial(self._check, reading, by_python)):
                try:
                    return decode(kind, reading.answers[question]), inputs
                except RecordError:
                    continue
        return None

    def put(self, group: str, question: str, answer: object, inputs: JobInputs, fixed: Collection[str] = ()) -> None:
        """Notes an answer for `flush`. `fixed` names the places without which it would be another."""
        if self._cache.read_only:
            return
        # The inputs are kept with the value, so that their id stays theirs.
        _, by_files = self._fixed_by_files.get(id(inputs), lambda: (inputs, self._fixed_by(inputs)))
        reading = _Reading(inputs, self.places.folders, tuple(sorted({*fixed, *by_files})), {})
        with self._lock:
            self._new[self._key(group)].setdefault((id(inputs), reading.fixed), reading).answers[question] = answer

    def flush(self) -> None:
        """Starts to send the groups that have new answers."""
        with self._lock:
            new, self._new = self._new, defaultdict(dict)
            # Another shard may have added to a large group since it was read.
            large = {key for key in new if sum(len(each.answers) for each in new[key].values()) >= _WORTH_MERGING}
            for key in large:
                self._cache.ask_group(key)
            for key, readings in new.items():
                entry = self._load(key) if key in large else self._entries.get(key, partial(self._load, key))
                self._flushed[key] = [*readings.values(), *self._flushed.get(key, ())]
                self._cache.put_group(key, _merged([*self._flushed[key], *entry.readings]))

    def _key(self, group: str) -> str:
        return digest("answers", self._owner, group)

    def _load(self, key: str) -> _Entry:
        try:
            readings = decode(tuple[_Reading, ...], self._cache.take_group(key) or ())
        except RecordError:
            readings = ()
        by_question: dict[str, list[_Reading]] = defaultdict(list)
        for reading in readings:
            for question in reading.answers:
                by_question[question].append(reading)
        return _Entry(readings, by_question)

    def _check(self, reading: _Reading, by_python: bool) -> JobInputs | None:
        places, theirs = self.places, reading.folders
        if PROJECT not in theirs or not places.has_same(reading.fixed, theirs):
            return None
        files = same_here(reading.inputs.files, theirs, places, self._snapshot, by_python=by_python)
        return files and reading.inputs._replace(files=files)

    def _fixed_by(self, inputs: JobInputs) -> set[str]:
        files, folders = inputs.files, self.places.folders
        absolute = [name for search in files.searches for name in search.names if name.startswith("/")]
        fixed = self.places.named_in_files(path for path, state in files.states.items() if state)
        fixed.update(filter(None, (innermost(name, folders) for name in absolute)))
        if innermost(folders.get(HOME, ""), folders) == PROJECT:  # then a path could be of either
            fixed |= {PROJECT, HOME}
        return fixed


def _merged(readings: list[_Reading]) -> list[_Reading]:
    """Joins the readings of the same files, and drops the oldest answers. The newest come first."""
    kept: dict[str, _Reading] = {}
    versions, count = Counter[str](), 0
    for reading in readings:
        if count >= _MOST_ANSWERS or len(kept) >= _MOST_READINGS:
            break
        answers = kept.setdefault(digest(reading[:-1]), reading._replace(answers={})).answers
        for question, answer in reading.answers.items():
            if question not in answers and versions[question] < _MOST_VERSIONS:
                answers[question], count = answer, count + 1
                versions[question] += 1
    return [each for each in kept.values() if each.answers]
