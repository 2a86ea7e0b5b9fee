"""Finds the files that a solver names, and knows what the package adds to each of its kernels."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from kbake.declare.language import Language, Languages
from kbake.model.errors import KbakeError, brief, suggest
from kbake.model.files import Files, refuse_empty_or_lfs_pointer
from kbake.model.job import CommonFlags

MAX_SOURCE_BYTES = 256 << 20


class SharedFlags(NamedTuple):
    """What comes before a kernel's own flags."""

    includes: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]


class Sources:
    """Looks beside solver.yaml, then in each of `source_dirs`. Answers are as the compiler will see them."""

    def __init__(
        self,
        files: Files,
        root: str,
        folder: str,
        source_dirs: Sequence[str],
        languages: Languages,
        common: CommonFlags,
    ) -> None:
        self.languages = languages
        self._common = common
        self._files = files
        self._root = root
        self._folder = folder
        self.source_dirs = tuple(self.movable(os.path.join(root, each)) for each in source_dirs)

    def common_flags(self, language: Language) -> SharedFlags:
        """The package's flags that apply to a language."""
        common = self._common
        return SharedFlags(
            tuple(self.movable(os.path.join(self._root, each)) for each in common.includes if language.has_headers),
            tuple(
                (name, text)
                for name, value in common.defines
                if language.takes_define(text := language.spell_define(value))
            ),
            dict(common.options).get(language.name, ()),
        )

    def movable(self, path: str) -> str:
        """A path inside the project is made relative, so that the checkout can move."""
        if os.path.isabs(path) and os.path.commonpath([os.path.normpath(path), self._root]) == self._root:
            return os.path.relpath(path, os.path.join(self._root, self._folder))
        return path

    def names(self, folder: str) -> list[str]:
        return self._files.names(os.path.join(self._folder, folder))

    def generated(self, name: str) -> tuple[str, bool]:
        """Works as `find`, for the name of what a generator prints."""
        if not re.fullmatch(r"\w[\w.+=-]{0,199}", name):
            raise KbakeError(f"{brief(name)} cannot name what a generator prints; give a bare file name, like gemm.s")
        return name, False

    def check_input(self, pattern: str) -> None:
        """A generator's input must be there. A pattern may match nothing."""
        if not (re.search(r"[*?\[]", pattern) or self._files.is_file(os.path.join(self._folder, pattern))):
            folder, name = os.path.split(pattern.rstrip("/"))
            if name not in (*self.names(folder), ".", ".."):
                raise KbakeError(f"no input {brief(pattern)} in {self._folder}; {suggest(name, self.names(folder))}")

    def find(self, name: str) -> tuple[str, bool]:
        """The source's path, and whether it lies in one of `source_dirs`."""
        for base in ("", *self.source_dirs):
            found = self.movable(os.path.join(base, name))
            path = os.path.join(self._folder, found)
            # A file that is too large is left to `read`, which refuses it without hashing it.
            if _size(os.path.join(self._root, path)) > MAX_SOURCE_BYTES or self._files.is_file(path):
                refuse_empty_or_lfs_pointer(path, self._files.read(path, MAX_SOURCE_BYTES))
                return (f"./{found}" if found.startswith(("-", "@")) else found), bool(base)
        near = self.names(os.path.dirname(name))
        guess = suggest(os.path.basename(name), near)
        remedy = guess if guess.startswith("did") else "correct the path, or name its folder in source_dirs="
        raise KbakeError(f"no file {brief(name)} in {', '.join([self._folder, *self.source_dirs])}; {remedy}")


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0
