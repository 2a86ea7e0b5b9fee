"""The folders that differ between checkouts and users, so that a record of one can be read in another."""

import json
import os
import pwd
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress

from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.store.snapshot import OF_FOLDERS, Snapshot

PROJECT, HOME, OUTSIDE = "project", "home", "outside"
PROJECT_NAME = "the project's name"
INSTALLED = re.compile(r"/(site|dist)-packages/")
_OF_THE_SYSTEM = ("/", "/usr", "/usr/local")
_MOST_SEARCHED_BYTES = 16 << 20
_IN_AN_INSTALLED_PACKAGE = re.compile(rf"{INSTALLED.pattern}[^/]+/")


class Places:
    def __init__(self, snapshot: Snapshot, build_folder: str, declared: Iterable[str]) -> None:
        """`declared` are the folders that the package names. The absolute ones lie outside the project."""
        folders = {PROJECT: snapshot.root, "build": build_folder}
        folders |= {"environment": sys.prefix, "kbake": os.path.dirname(os.path.dirname(os.path.abspath(__file__)))}
        with suppress(KeyError):  # a compiler gets no HOME, so this is the home that it finds
            folders[HOME] = pwd.getpwuid(os.getuid()).pw_dir
        folders |= {f"{OUTSIDE} {number}": path for number, path in enumerate(declared) if path.startswith("/")}
        self.folders = {name: path for name, path in folders.items() if path not in _OF_THE_SYSTEM or name == PROJECT}
        self._snapshot = snapshot
        self._names = {json.dumps(path)[1:-1]: name for name, path in reversed(self.folders.items())}
        longest_first = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._any_folder = re.compile(rf'(?:{longest_first})(?=[/:"=\\])')
        self._named_in_files: dict[str, set[str]] = {}

    def digest(self, *fields: object) -> str:
        """A hash of plain data, in which each of the folders stands by its name."""
        return digest(self._any_folder.sub(lambda found: f"\0{self._names[found[0]]}", json.dumps(fields)))

    def named_in(self, *texts: bytes) -> set[str]:
        """The names of the folders that any of the texts spells out."""
        spelt = {name: os.fsencode(path) for name, path in self.folders.items()}
        return {
            name
            for name, path in spelt.items()
            if any(path in text and re.search(re.escape(path) + rb"(?![\w.-])", text) for text in texts)
        }

    def named_in_files(self, paths: Iterable[str]) -> set[str]:
        """A file that spells out a folder, as an editable install does, leads there from every checkout."""
        names = set[str]()
        for path in paths:
            if path not in self._named_in_files:
                found = set[str]()
                if not (path.endswith(OF_FOLDERS) or _IN_AN_INSTALLED_PACKAGE.search(path)):
                    with suppress(KbakeError):  # it is missing, or too large to be text
                        found = self.named_in(self._snapshot.read(path, _MOST_SEARCHED_BYTES))
                self._named_in_files[path] = found
            names |= self._named_in_files[path]
        return names

    def has_same(self, names: Iterable[str], folders: Mapping[str, str]) -> bool:
        """Whether the machine that had those folders had the named ones where this one has."""
        ours, theirs = ({**each, PROJECT_NAME: os.path.basename(each[PROJECT])} for each in (self.folders, folders))
        return all(ours.get(name) == theirs.get(name) for name in names)

    def here(self, path: str, folders: Mapping[str, str]) -> str:
        """A path of the machine that had those folders, as this one spells it."""
        if not (name := innermost(path, folders)):
            return path
        return self.folders.get(name, folders[name]) + path.removeprefix(folders[name])


def innermost(path: str, folders: Mapping[str, str]) -> str | None:
    """The name of the innermost folder that holds the path."""
    around = [name for name, folder in folders.items() if f"{path}/".startswith(f"{folder}/")]
    return max(around, key=lambda name: len(folders[name]), default=None)
