"""What a build asks of the compiler of one language for one arch."""

import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from kbake.model.files import Files
from kbake.model.job import Job

OBJECT = "kernel.co"
MAX_INPUT_BYTES = 1 << 30


class Step(NamedTuple):
    """One program to run in the job's folder."""

    argv: Sequence[str]
    stdin: str | None = None


class Output(NamedTuple):
    stdout: bytes
    stderr: str


class Scan(NamedTuple):
    """What a job depends on. Paths are as the compiler sees them."""

    read: tuple[str, ...]
    missed: tuple[str, ...]
    """Places where a new file could change the result."""
    text: str | None = None
    """A hash that stands for the defines and for the files not in `verbatim`, where there is one."""
    verbatim: tuple[str, ...] = ()
    """The files that count byte for byte even so."""
    volatile: bool = False
    """`missed` may be incomplete, so the job is scanned in every build."""
    cacheable: bool = True
    """If false, `read` may be incomplete, so the job is compiled in every build."""


class Compiler(Protocol):
    facts: Mapping[str, str]
    """All that decides an object besides its job and files, each under the words that explain a rebuild."""

    tools: Mapping[str, Mapping[str, Any]]
    """The manifest's entries for the tools: a version and a fingerprint each."""

    programs: Sequence[str]
    """The files that the fingerprints were taken of."""

    def scan(self, job: Job, files: Files, scratch: str, run: Callable[[Step], Output]) -> Scan: ...

    def scan_together(
        self, jobs: Sequence[Job], files: Files, scratch: str, run: Callable[[Step], Output]
    ) -> list[Scan | None]:
        """What `scan` would give for jobs that differ only in their defines, but sooner; None where it cannot."""

    def steps(self, job: Job, scratch: str) -> list[Step]:
        """The commands that leave the object in `scratch`, under the name `OBJECT`."""

    def recipe(self, job: Job) -> list[Step]:
        """The same commands with no path of this machine in them."""

    def check(self, code: bytes) -> dict[str, dict[str, int]]:
        """Each entry point's use of registers and memory. Raises unless the object is for this arch."""


def shell_line(folder: str, steps: Sequence[Step]) -> str:
    """The steps as one line to paste."""
    commands = [
        ("" if step.stdin is None else f"printf %s {shlex.quote(step.stdin)} | ") + shlex.join(step.argv)
        for step in steps
    ]
    return f"(cd {shlex.quote(folder)} && {' && '.join(commands)})"


def external_folders(job: Job) -> dict[str, str]:
    """The job's absolute folders, each with the name that stands for it in keys, objects and archives."""
    folders = [os.path.dirname(source) for source in job.sources if source[0] == "/"]
    folders += [folder.rstrip("/") or "/" for folder in job.includes if folder[0] == "/"]
    return {folder: f"external/{n}" for n, folder in enumerate(dict.fromkeys(folders))}


def portable_path(path: str, folders: Mapping[str, str]) -> str:
    if path[0] != "/":
        return path
    for folder in sorted(folders, key=len, reverse=True):
        if f"{path}/".startswith(f"{folder}/"):
            return folders[folder] + path[len(folder) :].rstrip("/")
    return f"external/{os.path.basename(path)}"


def portable_job(job: Job) -> Job:
    if "\0/" not in "\0".join(("", *job.sources, *job.includes)):  # none is absolute, as in most jobs
        return job
    folders = external_folders(job)
    return job._replace(
        sources=tuple(portable_path(path, folders) for path in job.sources),
        includes=tuple(portable_path(path, folders) for path in job.includes),
    )
