"""The flags of OpenCL C and of assembly."""

import os

from kbake.backends.clang.compiler import Clang
from kbake.backends.clang.find import Install
from kbake.backends.clang.preprocessing import Preprocessing
from kbake.backends.compiler import JobContext, Scan
from kbake.backends.scanning.assembler import assembler_folders
from kbake.model.job import Job


class OpenCl(Preprocessing):
    records_type_names = True

    def language_flags(self, install: Install) -> list[str]:
        flags = ["-x", "cl", "--target=amdgcn-amd-amdhsa", f"-mcpu={self.arch}"]
        return flags if install.has_opencl_header else [*flags, "-cl-no-stdinc"]

    def job_flags(self, job: Job) -> list[str]:
        """ROCm's OpenCL runtime compiles at -O3. A level among the job's options comes later, and so wins."""
        level = [] if "-cl-opt-disable" in job.options else ["-O3"]
        return [*level, *super().job_flags(job)]


class Assembly(Clang):
    links_device_libs = False
    include_directive = ".include"

    def language_flags(self, install: Install) -> list[str]:
        return ["-x", "assembler", "--target=amdgcn-amd-amdhsa", f"-mcpu={self.arch}"]

    def job_flags(self, job: Job) -> list[str]:
        # Unlike the preprocessor, the assembler does not look beside the including file.
        folders = [f"-I{folder}" for folder in (*_source_folders(job), *job.includes)]
        return [*folders, *(f"-Wa,-defsym,{name}={value}" for name, value in job.defines)]

    def scan(self, job: Job, context: JobContext) -> Scan:
        options, named = self.scan_options(job, context)
        folders = [*_source_folders(job), *job.includes, *assembler_folders(options)]
        scan = self.setup.assembler_files.of_sources(context.files, job.sources, folders).joined(named)
        changes_language = any(option.startswith(("-x", "--language")) for option in options)
        return scan._replace(text=named.text, cacheable=scan.cacheable and not changes_language)


def _source_folders(job: Job) -> list[str]:
    return [folder for folder in dict.fromkeys(map(os.path.dirname, job.sources)) if folder]
