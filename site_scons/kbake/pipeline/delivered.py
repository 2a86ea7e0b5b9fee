"""Which of the files whose names only a build can tell are kbake's. Their folders may hold a user's files too."""

import os
from collections.abc import Collection
from contextlib import suppress

from kbake.model.digest import digest
from kbake.store.record import read_record, write_record


class Delivered:
    def __init__(self, build: str) -> None:
        self._build = build
        self._lists = f"{build}/state/delivered"

    def replace(self, folder: str, names: Collection[str], export: str = "") -> None:
        """Notes the files that a folder is about to get, and removes the others that it got before.

        Where they are the companions of an export, those of other exports stay.
        """
        relative = os.path.relpath(folder, self._build)
        key, paths = digest(relative, export), tuple(f"{relative}/{name}" for name in names)
        if (before := self._read(key)) != paths:
            write_record(f"{self._lists}/{key}", key, paths)
            dropped = set(before).difference(paths)
            for path in dropped - self._all() if export and dropped else dropped:
                with suppress(OSError):
                    os.unlink(self._absolute(path))

    def companions(self, folder: str, export: str) -> list[str]:
        return list(map(self._absolute, self._read(digest(os.path.relpath(folder, self._build), export))))

    def removable(self, tree: str) -> list[str]:
        """The files of kbake's in a tree of the build folder, with a folder in their place where it holds no others."""
        ours = {self._absolute(path) for path in self._all() if not path.startswith(".")}
        folders = {folder for path in ours for folder in _above(path, self._build)}

        def within(path: str) -> list[str]:
            if path not in folders or os.path.islink(path) or not os.path.isdir(path):
                return [path] if path in ours else []
            entries = [f"{path}/{name}" for name in sorted(os.listdir(path))]
            found = [each for entry in entries for each in within(entry)]
            return [path] if found == entries else found

        return within(tree)

    def _all(self) -> set[str]:
        return {
            path for key in (os.listdir(self._lists) if os.path.isdir(self._lists) else ()) for path in self._read(key)
        }

    def _absolute(self, path: str) -> str:
        return os.path.normpath(f"{self._build}/{path}")

    def _read(self, key: str) -> tuple[str, ...]:
        paths = read_record(f"{self._lists}/{key}", key)
        return paths if isinstance(paths, tuple) else ()


def _above(path: str, top: str) -> list[str]:
    return [] if (folder := os.path.dirname(path)) == top else [folder, *_above(folder, top)]
