"""The input files of one build, each looked at once, and what a result depends on among them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kbake.model.digest import digest, sha256
from kbake.model.errors import KbakeError
from kbake.model.files import WHERE_IT_LEADS, Search
from kbake.store.hashes import FileHashes, InputChanged, Observation, signature_of
from kbake.store.search import Searcher

State = str | None
"""A file's SHA-256, or a listing's where the path ends in a slash; None where there is no file.

A path that ends in `/.` asks only whether there is a folder, and one that ends in `//.` where its links lead.
"""
OF_FOLDERS = ("/", "/.")


class Inputs(NamedTuple):
    """All that was asked of the file system on the way to some result, with the answers."""

    states: Mapping[str, State]
    searches: tuple[Search, ...] = ()
    """Every file that these found is in `states`."""
    same_files: tuple[tuple[str, ...], ...] = ()
    """The groups of paths in `states` that lead to one file, which `#pragma once` can tell from a copy."""


class Snapshot:
    """Paths are absolute, or relative to the project."""

    def __init__(self, hashes: FileHashes) -> None:
        self.root = hashes.root
        self._hashes = hashes
        self._searcher = Searcher(hashes.root)
        self._observed: dict[str, Observation] = {}
        self._listings: dict[str, list[str]] = {}

    def state(self, path: str) -> State:
        if not path.endswith(OF_FOLDERS):
            return self._observation(path).sha256
        if path.endswith("/"):
            return digest(self.names(path))
        if path.endswith(WHERE_IT_LEADS):
            real = os.path.realpath(os.path.join(self.root, path.removesuffix(WHERE_IT_LEADS)))
            return f"{real}/".removeprefix(f"{os.path.realpath(self.root)}/") or "."
        return "folder" if os.path.isdir(os.path.join(self.root, path)) else None

    def identity(self, path: str) -> tuple[int, int] | None:
        return None if path.endswith(OF_FOLDERS) else self._observation(path).identity

    def names(self, folder: str) -> list[str]:
        """Python's bytecode is left out, because it comes and goes with no edit."""
        folder = os.path.join(folder, "")
        if folder not in self._listings:
            try:
                self._listings[folder] = sorted(set(os.listdir(os.path.join(self.root, folder))) - {"__pycache__"})
            except (FileNotFoundError, NotADirectoryError):
                self._listings[folder] = []
        return self._listings[folder]

    def read(self, path: str, limit: int) -> bytes:
        try:
            with open(os.path.join(self.root, path), "rb") as file:
                if (size := os.fstat(file.fileno()).st_size) > limit:
                    raise KbakeError(f"{path}: {size:,} bytes is over the limit of {limit:,}; split the file")
                state, data = self.state(path), file.read(size + 1)
        except OSError as error:
            raise KbakeError(f"cannot read {path}: {error.strerror}; check the path and its permissions") from None
        if sha256(data) != state:
            raise InputChanged(path)
        return data

    def find(self, search: Search) -> list[str]:
        """The files among the paths that the search stands for."""
        return [path for path in self._searcher.matches(search).paths if self._observation(path).sha256]

    def inputs(self, paths: Iterable[str], searches: Iterable[Search] = ()) -> Inputs:
        """The present answers about those paths and searches."""
        searches = tuple(dict.fromkeys(searches))
        found = [path for search in searches for path in self._searcher.matches(search).paths]
        states = {path: self.state(path) for path in (*paths, *found)}
        return Inputs(states, searches, self._same_files(states))

    def first_change(self, inputs: Inputs) -> str | None:
        """What is no longer as it was, in words; None if nothing."""
        for path, before in inputs.states.items():
            if (now := self.state(path)) != before:
                verb = "appeared" if before is None else "was deleted" if now is None else "changed"
                return f"{os.path.normpath(path)} {verb}"
        if appeared := self._new_match(inputs):
            return f"{os.path.normpath(appeared)} appeared"
        for group in sorted(set(self._same_files(inputs.states)).symmetric_difference(inputs.same_files)):
            return f"the links between {' and '.join(map(os.path.normpath, group))} changed"
        return None

    def steady_since(self, inputs: Inputs, moment_ns: int) -> bool:
        """Whether the files have surely been as `inputs` has them from that moment until now.

        If not, but their content is still the same, the caller can try again. Other content raises.
        """
        steady = True
        for path, state in inputs.states.items():
            if path.endswith(OF_FOLDERS):
                continue
            before = self._observation(path)
            if self._hashes.signature(path) != before.signature:
                self._observed[path], steady = self._hashes.observe(path), False
            if self._observed[path].sha256 != state:
                raise InputChanged(path)
            steady = steady and before.since_ns <= moment_ns
        self._searcher.refresh({folder for each in inputs.searches for folder in self._searcher.matches(each).listed})
        if appeared := self._new_match(inputs):
            raise InputChanged(appeared)
        return steady

    def known_files(self) -> list[str]:
        """Every path that has been asked about."""
        return list(self._observed.copy())

    def has_changed(self, path: str) -> bool:
        """Whether a file is no longer as this snapshot has it."""
        return self._hashes.observe(path).sha256 != self.state(path)

    def rewritten(self, path: str) -> State:
        """Looks again at a file that the build itself has written."""
        self._observed[path] = self._hashes.observe(path)
        return self._observed[path].sha256

    def note_own_file(self, path: str, state: str) -> None:
        """Takes a file that only the build writes as it is, without waiting for the file system's clock to tick."""
        status = os.stat(path)
        self._observed[path] = Observation(state, signature_of(status), (status.st_dev, status.st_ino))

    def _observation(self, path: str) -> Observation:
        return self._observed.get(path) or self._observed.setdefault(path, self._hashes.observe(path))

    def _new_match(self, inputs: Inputs) -> str | None:
        paths = (path for search in inputs.searches for path in self._searcher.matches(search).paths)
        return next((path for path in paths if path not in inputs.states and self._observation(path).sha256), None)

    def _same_files(self, paths: Iterable[str]) -> tuple[tuple[str, ...], ...]:
        groups: dict[tuple[int, int], list[str]] = {}
        for path in paths:
            if identity := self.identity(path):
                groups.setdefault(identity, []).append(path)
        return tuple(tuple(group) for group in groups.values() if len(group) > 1)


class RecordingFiles:
    """`HashedFiles` over a snapshot, which notes each path that it is asked about."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.paths: dict[str, None] = {}
        self.searches: dict[Search, None] = {}

    def add(self, inputs: Inputs) -> None:
        """Notes what was asked of the snapshot in another way."""
        self.paths |= dict.fromkeys(inputs.states)
        self.searches |= dict.fromkeys(inputs.searches)

    def state(self, path: str) -> State:
        self.paths[path] = None
        return self._snapshot.state(path)

    def is_file(self, path: str) -> bool:
        return not path.endswith(OF_FOLDERS) and self.state(path) is not None

    def read(self, path: str, limit: int) -> bytes:
        self.paths[path] = None
        return self._snapshot.read(path, limit)

    def names(self, folder: str) -> list[str]:
        self.paths[os.path.join(folder, "")] = None
        return self._snapshot.names(folder)
