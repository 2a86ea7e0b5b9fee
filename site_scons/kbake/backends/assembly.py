"""AMDGPU assembly."""

from collections.abc import Callable

from kbake.backends.clang import Clang, source_folders
from kbake.backends.compiler import Output, Scan, Step
from kbake.backends.find import Install
from kbake.model.files import Files
from kbake.model.job import Job


class Assembly(Clang):
    links_device_libs = False
    include_directive = ".include"

    def language_flags(self, install: Install) -> list[str]:
        return ["-x", "assembler", "--target=amdgcn-amd-amdhsa", f"-mcpu={self.arch}"]

    def job_flags(self, job: Job) -> list[str]:
        # Unlike the preprocessor, the assembler does not look beside the including file.
        folders = [f"-I{folder}" for folder in (*source_folders(job), *job.includes)]
        return [*folders, *(f"-Wa,-defsym,{name}={value}" for name, value in job.defines)]

    def scan(self, job: Job, files: Files, scratch: str, run: Callable[[Step], Output]) -> Scan:
        return self._includes.scan_assembly(job, files, source_folders(job))

    def batches(self) -> bool:
        return False
