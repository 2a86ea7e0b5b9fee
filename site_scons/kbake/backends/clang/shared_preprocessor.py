"""Preprocesses jobs that differ only in their defines with one clang, whose start costs ten times a small source.

Clang's front end takes several inputs, but one list of defines. So each job gets a stub that defines its macros and
includes the source. That differs from the job's own command in three ways, and an answer is given only where none of
them can have mattered:

1. The source is not the main file. So it must not ask about itself, include itself or use `#include_next`.
2. The defines come after the headers that clang includes by itself. So those must not be able to see them.
3. Clang remembers each file under the first name that it met, from one input to the next, and looks for a quoted
   header beside that name. So no file may be within reach under two names.
"""

import os
import re
from collections.abc import Callable, Sequence

from kbake.backends.compiler import MAX_INPUT_BYTES, JobContext, JobFiles, Printed, Scan
from kbake.backends.scanning.headers import candidates, parse_depfile, parse_search_path, tidy
from kbake.backends.scanning.preprocessed import Included, Preprocessed
from kbake.model.job import Job

RunClang = Callable[[str, str, Sequence[str]], Printed]
"""Preprocesses a source, without the job's defines. It is given the source, the make rule's target, and more flags."""
ScanText = Callable[[Job, JobContext, Preprocessed, tuple[str, ...], tuple[str, ...]], Scan]

_HERE = "/proc/self/cwd/"
_MARK = "kbake_batch_mark"
_RULES = re.compile(rf"((?:^{_MARK}:(?:.*\\\n)*.*\n)+)".encode(), re.MULTILINE)
# These would tell the stub from the source. As strings, they are an error in #if and show anywhere else.
_POISON = [f'-D{name}="{_MARK}"' for name in ("__FILE__", "__BASE_FILE__", "__INCLUDE_LEVEL__")]
_ORDERED_OPTION = re.compile(r"-[DU]|-include|-imacros")
_PLAIN_TEXT = re.compile(r"""(?:[\w .,:;<>=!&|^~+*%()\[\]{}-]|"[\w .,:+-]*"|/(?![/*]))*""", re.ASCII)


def scan_together(jobs: Sequence[Job], context: JobContext, clang: RunClang, scan_text: ScanText) -> list[Scan | None]:
    nothing: list[Scan | None] = [None] * len(jobs)
    files, source = context.files, jobs[0].sources[0]
    if not all(map(_is_simple, jobs)) or b"include_next" in _spliced(files, source):
        return nothing
    stubs = [f"{context.scratch}/{number}" for number in range(len(jobs))]
    inclusion = f'#include "{os.path.join(_HERE, source)}"'
    for stub, job in zip(stubs, jobs, strict=True):
        with open(stub, "wb") as file:
            file.write(os.fsencode("".join(f"#define {name} {value}\n" for name, value in job.defines) + inclusion))
    others = [word for stub in stubs[:-1] for word in ("-Xclang", stub)]
    printed = clang(stubs[-1], _MARK, [*_POISON, "-Wno-builtin-macro-redefined", *others])
    *pieces, rest = _RULES.split(printed.stdout)
    if rest or len(pieces) != 2 * len(jobs):
        return nothing
    searched = parse_search_path(printed.stderr)
    scans: list[Scan] = []
    for job, stub, output, rules in zip(jobs, stubs, pieces[::2], pieces[1::2], strict=True):
        named, *read = (path.removeprefix(_HERE) for path in parse_depfile(rules))
        text = Preprocessed(output.replace(os.fsencode(f"{inclusion} /* clang -E -dI */\n"), b"", 1))
        if named != stub or source not in read or _MARK.encode() in text.code or _names_the_mark(text.included()):
            return nothing
        if any(_could_see_defines(job, files, path) for path in read[: read.index(source)]):
            return nothing
        scans.append(scan_text(job, context, text, tuple(read), searched))
    if any(scan.volatile for scan in scans) or not _each_file_has_one_name(files, tidy(source), scans):
        return nothing
    if any(b"embed" in _spliced(files, path) for path in {path for scan in scans for path in scan.read}):
        return nothing  # clang lists an embedded file under another name when it runs alone
    return [scan if scan.text_suffices else None for scan in scans]


def _is_simple(job: Job) -> bool:
    """Whether the stub's lines mean what the job's command line does."""
    return (
        len(job.sources) == 1
        and not re.search(r'["\\\r\n]|\?\?', job.sources[0])
        and not any(map(_ORDERED_OPTION.match, job.options))
        and all(_PLAIN_TEXT.fullmatch(value) for _, value in job.defines)
    )


def _names_the_mark(included: Included) -> bool:
    return any(_MARK in name for name in included.quoted | included.angled)


def _could_see_defines(job: Job, files: JobFiles, header: str) -> bool:
    text = _spliced(files, header)
    names = b"|".join(re.escape(name.partition("(")[0].encode()) for name, _ in job.defines)
    return b"##" in text or bool(names and re.search(rb"\b(%b)\b" % names, text))


def _each_file_has_one_name(files: JobFiles, source: str, scans: Sequence[Scan]) -> bool:
    reachable: set[str] = set()
    for scan in {scan._replace(text="") for scan in scans}:
        found = candidates(files, scan)
        if source in found or not found.issuperset(set(scan.read) - {source}):
            return False
        reachable |= found
    return len({files.identity(path) for path in (source, *reachable)}) == 1 + len(reachable)


def _spliced(files: JobFiles, path: str) -> bytes:
    return re.sub(rb"(\\|\?\?/)[ \t]*\r?\n", b"", files.read(path, MAX_INPUT_BYTES))
