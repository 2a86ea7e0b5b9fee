"""Finds the places where a new file would change what a C preprocessor reads."""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from kbake.backends.compiler import MAX_INPUT_BYTES, JobFiles, Scan
from kbake.backends.scanning.directives import Directives, read_directives
from kbake.backends.scanning.preprocessed import Included
from kbake.model.files import Search
from kbake.model.job import Job

_SEARCHED = re.compile(r'^ignoring (?:nonexistent|duplicate) directory "(.*)"$|^ (\S.*)$', re.MULTILINE)
_PREDEFINED = re.compile(rb"linux|unix|_\w*|cl_\w+")


class HeaderUse(NamedTuple):
    """What one run of a preprocessor reported."""

    read: tuple[str, ...]
    searched: tuple[str, ...]
    """The compiler's search path, with the folders that do not exist."""
    included: Included | None
    """The files that were included.

    It is None if it cannot tell, so that every spelling of each file has to be assumed.
    """
    looks_everywhere: bool = False
    """Whether an option may make it look beside other files than the one that includes."""
    compares_content: bool = False
    """Whether `#pragma once` takes two files with equal bytes and times for one, as GCC's does."""


class Headers:
    """Jobs mostly read the same files, so each file, and each distinct list of them, is worked through once."""

    def __init__(self) -> None:
        self._scans: dict[tuple[str, HeaderUse], Scan] = {}
        self._directives: dict[str | None, Directives] = {}
        self._words: dict[tuple[str, tuple[str, ...]], set[bytes]] = {}
        self._lock = threading.Lock()

    def scan(self, folder: str, files: JobFiles, use: HeaderUse) -> Scan:
        if (folder, use) not in self._scans:
            with self._lock:  # or a build's first jobs would each work through the same headers
                self._scans[folder, use] = self._scans.get((folder, use)) or self._scan(files, use)
        return self._scans[folder, use]

    def has_test_that_flags_can_change(self, job: Job, options: Sequence[str], files: JobFiles, scan: Scan) -> bool:
        """Whether a macro of the command line could make, or change, the name in a `__has_include`."""
        if (job.folder, scan.read) not in self._words:
            self._words[job.folder, scan.read] = self._expandable_words(files, scan.read)
        flags = os.fsencode(" ".join([*options, *map("=".join, job.defines)]))
        words = self._words[job.folder, scan.read]
        return b"__has" in flags or any(re.search(rb"(^| |-D)%b\b" % word, flags) for word in words)

    def _expandable_words(self, files: JobFiles, read: Iterable[str]) -> set[bytes]:
        return {word for path in read for word in self._directives_of(files, path).expandable}

    def _scan(self, files: JobFiles, use: HeaderUse) -> Scan:
        read = tuple(dict.fromkeys(tidy(path) for path in use.read if path not in ("-", "<stdin>")))
        directives = {path: self._directives_of(files, path) for path in read}
        searched = _folders(use.searched)
        everywhere = _folders(["", *searched, *map(os.path.dirname, read)])
        included = use.included or _every_spelling(directives, everywhere)
        if use.looks_everywhere or not use.included:
            computing = everywhere
        else:  # the job's own folder stands for the command line and the standard input
            computing = _folders(["", *(os.path.dirname(p) for p in read if directives[p].has_computed_include)])
        tested = {name for each in directives.values() for name in each.tested}
        searches = (
            Search(searched, _names(included.quoted | included.angled)),
            Search(computing, _names(included.quoted)),
            Search(everywhere, _names(tested)),
        )
        beside = [
            tidy(os.path.join(os.path.dirname(path), name))
            for path in read
            for name in sorted(directives[path].quoted & included.quoted)
        ]
        scan = Scan(read, tuple(dict.fromkeys(beside)), tuple(each for each in searches if each.names))
        volatile = any(each.has_computed_test for each in directives.values()) or self._may_expand(files, read)
        return scan._replace(volatile=volatile or (use.compares_content and self._has_twins(files, scan)))

    def _directives_of(self, files: JobFiles, path: str) -> Directives:
        if (state := files.state(path)) not in self._directives or state is None:
            self._directives[state] = read_directives(files.read(path, MAX_INPUT_BYTES))
        return self._directives[state]

    def _may_expand(self, files: JobFiles, read: Sequence[str]) -> bool:
        """Whether a word of a tested name, such as the `b` of `<a/b.h>`, is a macro."""
        if not (words := self._expandable_words(files, read)):
            return False
        definition = re.compile(rb"define(?:\s|\\|/\*(?s:.*?)\*/)+(?:%b)\b" % b"|".join(words))
        texts = (files.read(path, MAX_INPUT_BYTES) for path in read)
        return any(map(_PREDEFINED.fullmatch, words)) or any(map(definition.search, texts))

    def _has_twins(self, files: JobFiles, scan: Scan) -> bool:
        states = {files.identity(path): files.state(path) for path in candidates(files, scan)}
        counts = Counter(states.values())
        return any(counts[files.state(p)] > 1 and self._directives_of(files, p).has_pragma_once for p in scan.read)


def candidates(files: JobFiles, scan: Scan) -> set[str]:
    """Every file that one of the scan's look-ups could lead to."""
    found = {tidy(path) for search in scan.searches for path in files.find(search)}
    return found.union(filter(files.is_file, scan.probed))


@lru_cache(maxsize=8)  # the jobs of one source mostly have the same
def parse_depfile(rules: bytes) -> tuple[str, ...]:
    """The files of the first make rule."""
    rule = rules.replace(b"\\\n", b" ").partition(b"\n")[0].partition(b": ")[2]
    words = re.findall(rb"(?:\\[ #]|[^ ])+", rule)
    return tuple([os.fsdecode(re.sub(rb"\\([ #])|\$(\$)", rb"\1\2", word)) for word in words])


def parse_search_path(verbose_output: str) -> tuple[str, ...]:
    """The folders that clang or GCC lists under -v."""
    listing = verbose_output.partition("End of search list.")[0]
    return tuple([ignored or used for ignored, used in _SEARCHED.findall(listing)])


def tidy(path: str) -> str:
    """Drops what never changes a path's meaning. `..` stays, because of symbolic links."""
    return re.sub(r"^(\./)+", "", re.sub(r"/(\.?/)+", "/", path))


def _folders(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(tidy(os.path.join(path, "")) for path in paths))


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({tidy(name) for name in names if "\0" not in name}))


def _every_spelling(directives: dict[str, Directives], folders: Iterable[str]) -> Included:
    known = set(folders)
    names = {name for each in directives.values() for name in each.quoted | each.angled}
    for path in directives:
        starts = [0, *(slash.end() for slash in re.finditer("/", path))]
        names.update(path[start:] for start in starts if path[:start] in known)
    return Included(frozenset(names), frozenset())
