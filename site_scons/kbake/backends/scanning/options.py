"""How much is known of a job's options, and what follows for those that kbake does not know."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import islice, product
from typing import NamedTuple

from kbake.backends.compiler import MAX_INPUT_BYTES, JobFiles, Scan
from kbake.model.errors import KbakeError, brief
from kbake.model.job import SIDE_FILE_FOLDER

# What to do about options that a project's own build gives to nvcc or hipcc.
RELOCATABLE = (
    "makes relocatable code, which is linked later, and each object here is whole; "
    "remove it, and list all of the kernel's files under `source`, which joins them"
)
OTHER_OUTPUT = "asks for another output than the kernel's object; remove it"
OWN_ARCH = "names GPUs, which arch= does for the whole build; remove it"


class Effect(IntEnum):
    """What an option can do, the most harmless first."""

    PLAIN = 0
    """It affects the object only through the preprocessed text and its own spelling."""
    POSITIONAL = 1
    """It can also make the object depend on the layout of the sources."""
    UNKNOWN = 2
    """It may do that, and may read or write any file that it names."""


class OptionRules(NamedTuple):
    """One compiler's options. The patterns see an option and its separate value with a space between them."""

    takes_value: re.Pattern[str]
    plain: re.Pattern[str]
    positional: re.Pattern[str]
    writes: re.Pattern[str]
    """Matches the start of an option whose remainder is a path to write to."""
    reads_options: re.Pattern[str]
    """Matches the start of an option whose remainder is a file of further options."""
    unfit: Mapping[str, str] = {}
    """Patterns of the options that make a job fail, each with the reason and the remedy."""

    def advice(self, options: Sequence[str], arch: str) -> list[str]:
        """An option that names the build's own arch does no harm."""
        texts = [
            text
            for text in map(" ".join, self.grouped(options))
            if not re.fullmatch(rf"\S+arch[ =]{re.escape(arch)}", text)
        ]
        pairs = product(texts, self.unfit.items())
        return [f"The option {brief(text)} {words}." for text, (pattern, words) in pairs if re.fullmatch(pattern, text)]

    def grouped(self, options: Iterable[str]) -> Iterator[list[str]]:
        """Each option, with its value if that is a word of its own."""
        words = iter(options)
        for word in words:
            value = next(words, None) if self.takes_value.fullmatch(word) else None
            if value is None:
                yield [word]
            elif self.writes.fullmatch(f"{word} {value} {word} "):  # as in -Xclang -stats-file -Xclang PATH
                yield [word, value, *islice(words, 2)]
            else:
                yield [word, value]

    def effect(self, options: Iterable[str]) -> Effect:
        texts = [text for text in map(" ".join, self.grouped(options)) if not self.plain.fullmatch(text)]
        if not texts:
            return Effect.PLAIN
        return Effect.POSITIONAL if all(map(self.positional.fullmatch, texts)) else Effect.UNKNOWN

    def with_bare_outputs(self, options: Iterable[str]) -> list[str]:
        """The options, with each path that they write to cut down to a name in the job's private folder."""
        words = []
        for group in self.grouped(options):
            if path := self._written_path(group):
                group[-1] = group[-1].removesuffix(path) + _bare(path)
            words += group
        return words

    def written_names(self, options: Iterable[str]) -> list[str]:
        return [_bare(path) for path in map(self._written_path, self.grouped(options)) if path]

    def expanded(self, options: Sequence[str], files: JobFiles) -> tuple[list[str], Scan]:
        """The options with those of their option files, and those files."""
        words, paths = list(options), dict[str, None]()
        pending = [("", options)]
        for parent, listed in pending:
            for group in self.grouped(listed):
                text = " ".join(group)
                if parent and "/" in self._written_path(group):
                    raise KbakeError(
                        f"{parent}: every job would write to the one place {brief(text)}; give a bare file name, "
                        f"and find each job's own file in the build folder under {SIDE_FILE_FOLDER}/"
                    )
                if not (start := self.reads_options.match(text)):
                    continue
                name = text[start.end() :]
                for path in (name, os.path.join(os.path.dirname(parent), name), *name.split(",")):
                    if path not in paths and paths.setdefault(path) is None and files.is_file(path):
                        pending.append((path, more := _split(files.read(path, MAX_INPUT_BYTES))))
                        words += more
        return words, named_files(paths, files)

    def _written_path(self, group: Sequence[str]) -> str:
        start = self.writes.match(text := " ".join(group))
        return text[start.end() :] if start else ""


def paths_in(options: Iterable[str]) -> Iterator[str]:
    """Every part of the options that could be the path of a file to read."""
    for option in options:
        if not option.startswith(("-D", "-U", "-Wa,-defsym")):
            for word in (option, *re.split(r"[=,@]", option), *re.split(r"[=,@\s{}\"]", option)):
                if word[:1] not in ("", "-") and not word.isdigit() and not word.endswith("/"):
                    yield word


def named_files(paths: Iterable[str], files: JobFiles) -> Scan:
    exists = {path: files.is_file(path) for path in paths}
    return Scan(tuple(path for path in exists if exists[path]), tuple(path for path in exists if not exists[path]))


def _bare(path: str) -> str:
    return os.path.basename(path.rstrip("/")).strip(".") or "output"


def _split(data: bytes) -> list[str]:
    text = data.decode("utf-8-sig", errors="surrogateescape")
    try:
        return shlex.split(text)
    except ValueError:  # an open quote, which a compiler may accept
        return text.split()
