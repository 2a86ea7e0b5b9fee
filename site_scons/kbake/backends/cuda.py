"""What nvcc and NVRTC share: a CUDA or HIP source becomes a cubin in one step."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from kbake.backends.compiler import OBJECT, Output, Scan, Step, portable_job
from kbake.backends.elf import check_object
from kbake.backends.includes import Includes
from kbake.backends.toolkit import Toolkit
from kbake.model.digest import digest
from kbake.model.files import Files
from kbake.model.job import Job
from kbake.model.target import TargetId

HIP_HEADERS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hip_on_cuda")

# Options through which a position in the source can reach the object.
_POSITIONAL_OPTION = re.compile(r"-G\b|line-?info|debug|src-in-ptx|source-in-ptx|-optf|--options-file")


class Preprocessed(NamedTuple):
    text: bytes
    rule: bytes
    """A make rule that lists every file that was read."""
    searched: Sequence[str]


class Cuda(ABC):
    def __init__(self, toolkit: Toolkit, arch: TargetId, environment: Mapping[str, str]) -> None:
        self.toolkit = toolkit
        self.arch = arch
        self._includes = Includes()
        self.tools: Mapping[str, Mapping[str, Any]] = {
            toolkit.name: {"version": toolkit.version, "fingerprint": toolkit.fingerprint}
        }
        self.facts: Mapping[str, str] = {
            "the compiler": toolkit.fingerprint,
            **{f"the environment variable {name}": digest(value) for name, value in environment.items()},
        }
        self.programs: Sequence[str] = toolkit.programs

    @abstractmethod
    def compile(self, toolkit: Toolkit, job: Job, hip_headers: str, output: str) -> Step: ...

    @abstractmethod
    def preprocess(self, job: Job, scratch: str, run: Callable[[Step], Output]) -> Preprocessed: ...

    def scan(self, job: Job, files: Files, scratch: str, run: Callable[[Step], Output]) -> Scan:
        def as_clang_would(flags: Sequence[str]) -> Output:
            found = self.preprocess(job, scratch, run)
            with open(flags[flags.index("-dependency-file") + 2], "wb") as file:
                file.write(found.rule)
            return Output(_without_layout(found.text), "".join(f" {folder}\n" for folder in found.searched))

        scan = self._includes.scan_c(job, files, scratch, as_clang_would)
        return scan._replace(text=None) if any(map(_POSITIONAL_OPTION.search, job.options)) else scan

    def scan_together(
        self, jobs: Sequence[Job], files: Files, scratch: str, run: Callable[[Step], Output]
    ) -> list[Scan | None]:
        return [None] * len(jobs)

    def steps(self, job: Job, scratch: str) -> list[Step]:
        return [self.compile(self.toolkit, job, HIP_HEADERS, f"{scratch}/{OBJECT}")]

    def recipe(self, job: Job) -> list[Step]:
        toolkit = self.toolkit
        flags = tuple(flag.replace(toolkit.root, "cuda") for flag in toolkit.flags)
        portable = toolkit._replace(command=(toolkit.name,), root="cuda", flags=flags)
        return [self.compile(portable, portable_job(job), os.path.basename(HIP_HEADERS), OBJECT)]

    def check(self, code: bytes) -> dict[str, dict[str, int]]:
        return check_object(code, self.arch)


def _without_layout(text: bytes) -> bytes:
    """Drops the indents and empty lines that comments leave, unless they may be part of a raw string."""
    if re.search(rb'\b(u8|[uUL])?R"', text):
        return text
    return b"\n".join(filter(None, map(bytes.strip, text.split(b"\n"))))
