"""A prelude, and what precompiling it and skipping it in a scan have in common. `precompiled.py` explains the word."""

import os
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kbake.backends.clang.options import RULES
from kbake.backends.clang.source_start import Start, without_start
from kbake.backends.compiler import MAX_INPUT_BYTES, JobContext, Step
from kbake.backends.scanning.options import Effect
from kbake.model.job import Job

MARKER = '"kbake_marker"'
ECHO = b" /* clang -E -dI */\n"
FIRST_HEADER = b'\n#include "__clang_hip_runtime_wrapper.h"' + ECHO
CHANGED_MACRO = re.compile(rb"\n#(?:define|undef) ([^\s(]+)")
_ONLY_DIAGNOSES = re.compile(r"-Werror(=[\w+#-]+)?|-pedantic-errors")

Command = Callable[[Job, Sequence[str]], Step]
Defines = tuple[tuple[str, str], ...]


class Precompiled(NamedTuple):
    path: str
    symbols: frozenset[bytes]
    """What it defines before the optimiser runs, whatever the source."""


@dataclass(eq=False)
class Prelude:
    job: Job
    """Compiles the prelude alone."""
    folder: str
    """The folder of the job which made it, where the relative paths among `files` start."""
    text_size: int
    text_hash: str
    """A hash of its preprocessed text."""
    files: Mapping[str, str | None]
    """Each header in the order of its first use, with its hash."""
    file_times: Sequence[object]
    is_all_toolchain: bool
    """Whether it has no header of the project, and no templates but those of HIP, clang and the standard library."""
    ignores: dict[tuple[str, ...], bool] = field(default_factory=dict)
    """Whether it is blind to the defines of these names."""
    requests: int = 0
    precompiled: Precompiled | None = None
    is_unusable: bool = False
    lock: threading.Lock = field(default_factory=threading.Lock)


class Choice(NamedTuple):
    prelude: Prelude
    start: Start


def skipping_start(job: Job, context: JobContext, start: Start) -> list[str]:
    """The front end's words that make it read a copy of the source in which the start is blank."""
    if not start.size:
        return []
    with open(copy := f"{context.scratch}/without-prelude", "wb") as file:
        file.write(without_start(context.files.read(job.sources[0], MAX_INPUT_BYTES), start))
    return ["-remap-file", f"{job.sources[0]};{copy}"]


def with_all_defines(job: Job) -> Job | None:
    """The job with its `-D` options among its defines; None if its options rule a precompiled header out."""
    defines, options, undefined = list(job.defines), list[str](), set[bytes]()
    for group in RULES.grouped(job.options):
        flag, value = group[0][:2], "".join(group)[2:]
        if flag == "-D":
            name, has_value, text = value.partition("=")
            defines.append((name, text if has_value else "1"))
        elif group[0] in ("-imacros", "-O0", "-nogpuinc") or not _leaves_out_positions(group):
            return None
        else:
            undefined |= {macro_name(value)} if flag == "-U" else set()
            options += group
    names = {macro_name(name) for name, _ in defines}
    if len(names) < len(defines) or names & undefined:  # their order would matter
        return None
    return job._replace(defines=tuple(defines), options=tuple(options))


def without_config(job: Job) -> Job | None:
    """What the jobs that can share a prelude have in common."""
    simple = with_all_defines(job)
    return simple and simple._replace(defines=(), details=(), key=None)


def _leaves_out_positions(option: Sequence[str]) -> bool:
    return RULES.effect(option) is Effect.PLAIN or bool(_ONLY_DIAGNOSES.fullmatch(option[0]))


def macro_name(define: str) -> bytes:
    return os.fsencode(define.partition("(")[0].strip())


def after_predefines(output: bytes) -> bytes:
    return output.partition(FIRST_HEADER)[2]


def for_front_end(words: Iterable[str]) -> list[str]:
    return [each for word in words for each in ("-Xclang", word)]


def file_times(paths: Iterable[str], folder: str) -> list[object]:
    """What changes whenever one of the files is written or replaced."""
    times: list[object] = []
    for path in paths:
        try:
            status = os.stat(os.path.join(folder, path))
            times.append((status.st_ino, status.st_size, status.st_ctime_ns))
        except OSError:
            times.append(object())
    return times
