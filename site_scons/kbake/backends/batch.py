"""Preprocesses jobs that differ only in their defines with one clang, whose start costs ten times a small source.

Clang's front end takes several inputs, but one list of defines. So each job gets a stub that defines its macros and
includes the source. Wherever that could give other text than the job's own command, there is no answer.
"""

import os
import re
from collections.abc import Callable, Sequence

from kbake.backends import preprocessed
from kbake.backends.compiler import MAX_INPUT_BYTES, Output
from kbake.backends.includes import listing_flags, parse_depfile
from kbake.model.files import Files
from kbake.model.job import Job

_HERE = "/proc/self/cwd/"
_MARK = "kbake_batch_mark"
_RULES = re.compile(rf"((?:^{_MARK}:(?:.*\\\n)*.*\n)+)".encode(), re.MULTILINE)
# These would tell the stub from the source. As strings, they are an error in #if and show anywhere else.
_POISON = [f'-D{name}="{_MARK}"' for name in ("__FILE__", "__BASE_FILE__", "__INCLUDE_LEVEL__")]
_MAIN_FILE_ONLY = re.compile(rb"\bonce\b\s*[\n\"/)]|include_next|\bimport\b\s*[\"<]")
_PLAIN_OPTION = re.compile(r"-(O\w?|w|W[\w=+-]+|std=[\w+]+|cl-[\w=.-]+|[fm][\w=+-]+|I.+)")
_NOT_PLAIN_OPTION = re.compile(r"-(mllvm|fmodule|f[\w-]*(macro|prefix-map|preprocess|directives|rewrite))")
_NOT_PLAIN_TEXT = re.compile(r"[\\\r\n]|/[*/]|\?\?")


def can_batch(job: Job) -> bool:
    return (
        len(job.sources) == 1
        and not re.search(r'["\\\r\n]', job.sources[0])
        and all(_PLAIN_OPTION.fullmatch(option) and not _NOT_PLAIN_OPTION.match(option) for option in job.options)
        and not any(_NOT_PLAIN_TEXT.search(value) for _, value in job.defines)
    )


def preprocess_together(
    jobs: Sequence[Job], files: Files, scratch: str, clang: Callable[[str, Sequence[str]], Output]
) -> list[tuple[Output, list[str]] | None]:
    """Each job's text and the files that it read. `clang` runs on a source, with flags, and without defines."""
    first, nothing = jobs[0], [None] * len(jobs)
    (source,) = first.sources
    if _MAIN_FILE_ONLY.search(files.read(first.path(source), MAX_INPUT_BYTES).replace(b"\\\n", b"") + b"\n"):
        return [*nothing]
    stubs = [f"{scratch}/{number}" for number in range(len(jobs))]
    for stub, job in zip(stubs, jobs, strict=True):
        lines = [f"#define {name} {value}\n" for name, value in job.defines]
        with open(stub, "wb") as file:
            file.write(os.fsencode("".join(lines) + f'#include "{os.path.join(_HERE, source)}"\n'))
    others = [word for stub in stubs[:-1] for word in ("-Xclang", stub)]
    flags = [*preprocessed.FLAGS, *listing_flags("-", _MARK), *_POISON, "-Wno-builtin-macro-redefined", *others]
    output = clang(stubs[-1], flags)
    *pieces, rest = _RULES.split(output.stdout)
    if rest or len(pieces) != 2 * len(jobs):
        return [*nothing]
    answers: list[tuple[Output, list[str]] | None] = []
    for job, stub, text, rules in zip(jobs, stubs, pieces[::2], pieces[1::2], strict=True):
        # After its own rule come those of the earlier inputs, which go on collecting.
        own = rules.split(f"\n{_MARK}:".encode())[0]
        named, *read = (path.removeprefix(_HERE) for path in parse_depfile(own))
        code = preprocessed.code_of(text)
        same = named == stub and source in read and _MARK.encode() not in code and b'R"' not in text
        same = same and not any(_could_see_defines(job, files, path) for path in read[: read.index(source)])
        answers.append((Output(text, output.stderr), read) if same else None)
    return answers


def _could_see_defines(job: Job, files: Files, header: str) -> bool:
    """For a header that clang includes by itself, and so reads before the stub."""
    text = files.read(job.path(header), MAX_INPUT_BYTES).replace(b"\\\n", b"")
    names = b"|".join(re.escape(name.partition("(")[0].encode()) for name, _ in job.defines)
    return b"##" in text or bool(names and re.search(rb"\b(%b)\b" % names, text))
