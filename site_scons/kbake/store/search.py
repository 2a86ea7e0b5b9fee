"""Finds which of the paths that a `Search` stands for exist, without trying every name in every folder.

Each folder is listed once, and its entries are matched against the names. So the cost is that of the listings plus
that of the names, and not their product.
"""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from kbake.model.files import Search
from kbake.store.hashes import Signature, clock_tick_ns, signature_of


class Matches(NamedTuple):
    paths: tuple[str, ...]
    """Those that have an entry in their folder. They need not be files."""
    listed: tuple[str, ...]
    """The folders whose listings decided that."""


class _FolderListing(NamedTuple):
    entries: frozenset[str] | None
    """The folder's names in folded case, for the file systems that ignore case.

    None if the folder may be entered but not listed.
    """
    signature: Signature | None
    is_settled: bool
    """Whether any later change to the folder would have changed its signature."""


class _NameTree:
    """Names, split at their slashes."""

    def __init__(self) -> None:
        self.ends_here = False
        self.below: dict[str, dict[str, _NameTree]] = {}
        """The subtrees, by the folded first part of what is left of a name, and then by its spelling."""

    def add(self, name: str) -> None:
        tree = self
        for part in filter(None, name.split("/")):
            tree = tree.below.setdefault(part.casefold(), {}).setdefault(part, _NameTree())
        tree.ends_here = True


class Searcher:
    def __init__(self, root: str) -> None:
        self._root = root
        self._listings: dict[str, _FolderListing] = {}
        self._matches: dict[Search, Matches] = {}

    def matches(self, search: Search) -> Matches:
        return self._matches.get(search) or self._matches.setdefault(search, self._match(search))

    def refresh(self, folders: Iterable[str]) -> None:
        """Lists again those of the folders that may have changed."""
        for folder in folders:
            before = self._listings[folder]
            status = self._status(folder)
            if not before.is_settled or before.signature != (status and signature_of(status)):
                self._listings[folder] = self._list(folder)
                if self._listings[folder].entries != before.entries:
                    self._matches = {}

    def _match(self, search: Search) -> Matches:
        names = _NameTree()
        paths = [name for name in search.names if name.startswith("/")]
        for name in search.names:
            if not name.startswith("/"):
                names.add(name)
        listed = []
        pending = [(folder, names) for folder in search.folders]
        for folder, tree in pending:
            listed.append(folder)
            entries = (self._listings.get(folder) or self._listings.setdefault(folder, self._list(folder))).entries
            for folded in sorted(tree.below.keys() if entries is None else tree.below.keys() & entries):
                for part, rest in tree.below[folded].items():
                    if rest.ends_here:
                        paths.append(folder + part)
                    if rest.below:
                        pending.append((f"{folder}{part}/", rest))
        return Matches(tuple(dict.fromkeys(paths)), tuple(dict.fromkeys(listed)))

    def _list(self, folder: str) -> _FolderListing:
        now_ns, status = time.time_ns(), self._status(folder)
        if not status:
            return _FolderListing(frozenset(), None, True)
        try:
            entries = frozenset([".", "..", *map(str.casefold, os.listdir(os.path.join(self._root, folder)))])
        except OSError:
            entries = None
        return _FolderListing(entries, signature_of(status), now_ns >= status.st_ctime_ns + clock_tick_ns(status))

    def _status(self, folder: str) -> os.stat_result | None:
        try:
            return os.stat(folder if folder.startswith("/") else f"{self._root}/{folder}")
        except (OSError, ValueError):
            return None
