"""Finds the files that a solver names."""

import os
from collections.abc import Sequence

from kbake.model.errors import KbakeError, brief, suggest
from kbake.model.files import Files, refuse_placeholder
from kbake.model.job import LANGUAGES

MAX_SOURCE_BYTES = 256 << 20


class Sources:
    """Looks beside solver.yaml, then in each of `source_dirs`. Answers are as the compiler will see them."""

    def __init__(self, files: Files, root: str, folder: str, source_dirs: Sequence[str]) -> None:
        self._files = files
        self._root = root
        self._folder = folder
        self.source_dirs = tuple(self.movable(os.path.join(root, each)) for each in source_dirs)

    def movable(self, path: str) -> str:
        """A path inside the project is made relative, so that the checkout can move."""
        if os.path.isabs(path) and os.path.commonpath([os.path.normpath(path), self._root]) == self._root:
            return os.path.relpath(path, os.path.join(self._root, self._folder))
        return path

    def names(self, folder: str) -> list[str]:
        return self._files.names(os.path.join(self._folder, folder))

    def find(self, name: str) -> tuple[str, bool]:
        """The source's path, and whether it lies in one of `source_dirs`."""
        for base in ("", *self.source_dirs):
            found = self.movable(os.path.join(base, name))
            if self._files.is_file(path := os.path.join(self._folder, found)):
                refuse_placeholder(path, self._files.read(path, MAX_SOURCE_BYTES))
                return (f"./{found}" if found.startswith(("-", "@")) else found), bool(base)
        near = self.names(os.path.dirname(name))
        guess = suggest(os.path.basename(name), near)
        remedy = guess if guess.startswith("did") else "correct the path, or name its folder in source_dirs="
        raise KbakeError(f"no file {brief(name)} in {', '.join([self._folder, *self.source_dirs])}; {remedy}")


def language_of(source: str) -> str:
    extension = os.path.splitext(source)[1].lower()
    if extension not in LANGUAGES:
        raise KbakeError(f"{brief(source)} does not end in {', '.join(LANGUAGES)}; rename it, or add `language:`")
    return LANGUAGES[extension]
