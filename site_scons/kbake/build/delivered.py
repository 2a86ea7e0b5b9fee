"""Which files below `targets/` and `files/` are kbake's. The build folder may hold a user's files too."""

import os
from collections.abc import Collection
from contextlib import suppress

from kbake.model.digest import digest
from kbake.store.record import read_record, write_record


class Delivered:
    def __init__(self, build: str) -> None:
        self._build = build
        self._lists = f"{build}/state/delivered"

    def replace(self, folder: str, names: Collection[str]) -> None:
        """Notes the files that a folder is about to get, and removes the others that it got before."""
        relative = os.path.relpath(folder, self._build)
        key, paths = digest(relative), tuple(f"{relative}/{name}" for name in names)
        if (before := self._read(key)) != paths:
            for path in set(before).difference(paths):
                with suppress(OSError):
                    os.unlink(f"{self._build}/{path}")
            write_record(f"{self._lists}/{key}", key, paths)

    def removable(self, tree: str) -> list[str]:
        """The files of kbake's in a tree, with a folder in place of its files where it holds no others."""
        keys = os.listdir(self._lists) if os.path.isdir(self._lists) else []
        ours = {f"{self._build}/{path}" for key in keys for path in self._read(key)}
        folders = {folder for path in ours for folder in _above(path, self._build)}

        def within(path: str) -> list[str]:
            if path not in folders or os.path.islink(path) or not os.path.isdir(path):
                return [path] if path in ours else []
            entries = [f"{path}/{name}" for name in sorted(os.listdir(path))]
            found = [each for entry in entries for each in within(entry)]
            return [path] if found == entries else found

        return within(tree)

    def _read(self, key: str) -> tuple[str, ...]:
        paths = read_record(f"{self._lists}/{key}", key)
        return paths if isinstance(paths, tuple) else ()


def _above(path: str, top: str) -> list[str]:
    return [] if (folder := os.path.dirname(path)) == top else [folder, *_above(folder, top)]
