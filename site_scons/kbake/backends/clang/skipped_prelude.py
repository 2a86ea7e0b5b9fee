"""Preprocesses only what follows a job's prelude, which is a small part of a source that includes HIP's headers.

A job is like an earlier one if it differs only in plain values of defines that the prelude is proved not to see. Its
prelude then gives the same text and leaves the same macros. So clang starts from those macros, and the earlier text is
put before its output. The preprocessor keeps three more things from a prelude, and a job that could tell is scanned
in full: the files that may be read only once, the count of `__COUNTER__`, and the stack of `push_macro`.
"""

import os
import re
import threading
from collections import Counter
from typing import NamedTuple

from kbake.backends.clang.prelude import (
    CHANGED_MACRO,
    ECHO,
    FIRST_HEADER,
    MARKER,
    Choice,
    Command,
    Defines,
    after_predefines,
    file_times,
    for_front_end,
    macro_name,
    skipping_start,
    with_all_defines,
)
from kbake.backends.clang.preprocessing import Listing, list_source
from kbake.backends.compiler import MAX_INPUT_BYTES, JobContext
from kbake.backends.scanning.headers import tidy
from kbake.backends.scanning.preprocessed import Preprocessed
from kbake.model.errors import KbakeError
from kbake.model.job import Job

_SCANS_TO_PAY_OFF = 3
_READ_ONCE = re.compile(rb"\bonce\b")
_PLAIN_VALUE = re.compile(r"[\w.:+-][\w .:+*-]*", re.ASCII)
_MACROS_READ = b"\n#__include_macros "


class _Skipped(NamedTuple):
    choice: Choice
    defines: Defines
    """Those of the job that was scanned in full."""
    macro_names: frozenset[bytes]
    macros: str
    """A header that defines all that the prelude leaves defined."""
    text: bytes
    read: tuple[str, ...]
    """These two are what a full scan gives up to the end of the prelude."""
    read_once: frozenset[object]
    """The identities of the prelude's files that may have `#pragma once`."""

    def suits(self, defines: Defines) -> bool:
        """Without showing a value, macros can tell only whether it is empty, or has a comma or a bracket."""
        return set(self.choice.prelude.job.defines) <= set(defines) and all(
            _PLAIN_VALUE.fullmatch(value) and self.macro_names.isdisjoint(re.findall(rb"\w+", value.encode()))
            for _, value in set(defines).symmetric_difference(self.defines)
        )


class SkippedPreludes:
    def __init__(self, command: Command) -> None:
        self._command = command
        self._scans = Counter[object]()
        self._skipped: dict[object, list[_Skipped]] = {}
        self._lock = threading.Lock()

    def listing(self, job: Job, context: JobContext) -> Listing | None:
        """What preprocessing the whole job would give. It is None if that has to be done."""
        if simple := with_all_defines(job):
            for skipped in self._skipped.get(_likeness(simple), ()):
                if skipped.suits(simple.defines):
                    return self._listing(job, context, skipped)
        return None

    def learn(self, job: Job, context: JobContext, listing: Listing, choice: Choice) -> None:
        """Is told of each scan that has found a prelude. Skipping that must give this very job the same scan."""
        simple = with_all_defines(job)
        assert simple
        if any(option.startswith(("-include", "--include")) for option in job.options):
            return  # clang would read that header again, after the saved macros
        with self._lock:
            self._scans[key := (_likeness(simple), choice)] += 1
            if self._scans[key] != _SCANS_TO_PAY_OFF:
                return
        if (skipped := self._prepare(simple, context, listing, choice)) and (
            again := self._listing(job, context, skipped)
        ):
            texts = [Preprocessed(each.output) for each in (listing, again)]
            if len({(text.fingerprint(), text.included()) for text in texts}) == 1 and _files(again) == _files(listing):
                self._skipped.setdefault(key[0], []).append(skipped)

    def _prepare(self, job: Job, context: JobContext, listing: Listing, choice: Choice) -> _Skipped | None:
        prelude, text, echo = choice.prelude, after_predefines(listing.output), _echo(job)
        text = text[: prelude.text_size + len(echo) * (echo in text[: prelude.text_size])]
        try:
            defined = context.run(self._command(prelude.job, ["-E", "-dM", "-w", "-o", "-"])).stdout
        except KbakeError:
            return None
        if file_times(prelude.files, context.folder) != prelude.file_times:
            return None
        changed = {b"__COUNTER__", *CHANGED_MACRO.findall(b"\n" + text)}
        lines = [b"#undef " + name for name in changed]
        lines.append(defined)
        with open(macros := f"{os.path.dirname(prelude.job.sources[0])}/{os.urandom(8).hex()}.h", "wb") as file:
            file.write(b"\n".join([b"#pragma clang system_header", *lines, b"#define __COUNTER__ " + MARKER.encode()]))
        last = max(number for number, path in enumerate(_files(listing)) if path in prelude.files)
        once = [path for path in prelude.files if _READ_ONCE.search(context.files.read(path, MAX_INPUT_BYTES))]
        names = frozenset(
            [*changed, *CHANGED_MACRO.findall(b"\n" + defined), *(macro_name(name) for name, _ in job.defines)]
        )
        read, identities = _files(listing)[: last + 1], frozenset(map(context.files.identity, once))
        return _Skipped(choice, job.defines, names, macros, text, read, identities)

    def _listing(self, job: Job, context: JobContext, skipped: _Skipped) -> Listing | None:
        words = ["-imacros", skipped.macros, *skipping_start(job, context, skipped.choice.start)]
        try:
            found = list_source(self._command, job, context, [*for_front_end(words), "-Werror=ignored-pragmas"])
        except KbakeError:
            return None
        rest, echo = after_predefines(found.output), _echo(job)
        rest = rest.replace(echo, b"", echo in skipped.text).strip()
        name = os.fsencode(os.path.basename(job.sources[0]))
        if re.search(rb'%b[">] /\* clang' % re.escape(name), rest.removeprefix(echo)) or MARKER[1:-1].encode() in rest:
            return None
        read = [path for path in _files(found) if path != skipped.macros]
        if b"\n#import" in skipped.text + b"\n" + rest or not skipped.read_once.isdisjoint(
            map(context.files.identity, read)
        ):
            return None
        between_lines = rest.startswith(b"#") or skipped.text.rpartition(b"\n")[2].startswith(b"#")
        joint = b"\n" if between_lines else b"" if skipped.text.endswith((b";", b"}")) else b" "
        output = b"".join([found.output.partition(_MACROS_READ)[0], FIRST_HEADER, skipped.text, joint, rest, b"\n"])
        return Listing(output, tuple(dict.fromkeys([*skipped.read, *read])), found.searched)


def _likeness(job: Job) -> object:
    return job._replace(defines=(), details=(), key=None), tuple(name for name, _ in job.defines), bool(job.details)


def _files(listing: Listing) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(tidy, listing.read)))


def _echo(job: Job) -> bytes:
    """What clang prints where a job of several parts includes its first source."""
    return os.fsencode(f'#include "{job.sources[0]}"') + ECHO
