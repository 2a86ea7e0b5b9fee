"""What HIP, OpenCL C and assembly share: clang makes a relocatable object, and lld links it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kbake.backends.batch import can_batch, preprocess_together
from kbake.backends.compiler import OBJECT, Output, Scan, Step, external_folders, portable_job
from kbake.backends.elf import check_object
from kbake.backends.find import Install
from kbake.backends.includes import Includes
from kbake.model.digest import digest
from kbake.model.files import Files
from kbake.model.job import Job
from kbake.model.target import TargetId

# A distribution's clang.cfg holds host flags, which are errors on a device.
_ALWAYS = ("--no-default-config", "-fno-crash-diagnostics", "-fdebug-compilation-dir=.")


class Clang(ABC):
    links_device_libs = True
    include_directive = "#include"

    def __init__(self, install: Install, arch: TargetId, version: int, environment: Mapping[str, str]) -> None:
        self.arch = arch
        self._version = version
        self._install = install
        self._portable = install.portable()
        self._flags = self._common(install)
        self._portable_flags = self._common(self._portable)
        self._includes = Includes()
        prints = install.fingerprints
        tools: dict[str, Mapping[str, Any]] = {
            "clang": {
                "version": install.version,
                "fingerprint": prints["clang"],
                "code_object_version": version,
            },
            "lld": {"version": install.linker_version, "fingerprint": prints["lld"]},
        }
        facts = {"the compiler": prints["clang"], "the linker": prints["lld"]}
        if self.links_device_libs and install.device_libs:
            tools["device_libs"] = {"version": "", "fingerprint": prints["device_libs"]}
            facts["the device libraries"] = prints["device_libs"]
        facts["the code object version"] = str(version)
        facts["the toolchain's layout"] = digest(self._portable_flags)
        facts |= {f"the environment variable {name}": digest(value) for name, value in environment.items()}
        self.tools: Mapping[str, Mapping[str, Any]] = tools
        self.facts: Mapping[str, str] = facts
        self.programs: Sequence[str] = install.programs

    @abstractmethod
    def language_flags(self, install: Install) -> list[str]: ...

    def job_flags(self, job: Job) -> list[str]:
        return [*(f"-I{folder}" for folder in job.includes), *(f"-D{n}={value}" for n, value in job.defines)]

    def prefix_maps(self, job: Job) -> list[str]:
        """Keeps this machine's paths out of `__FILE__` and debug information."""
        folders = {self._install.resource_dir: "clang", self._install.rocm: "rocm"} | external_folders(job)
        return [f"-ffile-prefix-map={folder}={folders[folder]}" for folder in sorted(folders, key=len) if folder]

    def scan(self, job: Job, files: Files, scratch: str, run: Callable[[Step], Output]) -> Scan:
        def preprocess(flags: Sequence[str]) -> Output:
            return run(self._clang([*self._flags, *self.prefix_maps(job)], job, flags))

        return self._includes.scan_c(job, files, scratch, preprocess)

    def scan_together(
        self, jobs: Sequence[Job], files: Files, scratch: str, run: Callable[[Step], Output]
    ) -> list[Scan | None]:
        if not (self.batches() and all(map(can_batch, jobs))):
            return [None] * len(jobs)

        def clang(source: str, flags: Sequence[str]) -> Output:
            bare = jobs[0]._replace(sources=(source,), defines=())
            return run(self._clang([*self._flags, *self.prefix_maps(jobs[0])], bare, flags))

        answers = zip(jobs, preprocess_together(jobs, files, scratch, clang), strict=True)
        return [answer and self._includes.scan_preprocessed(job, files, *answer) for job, answer in answers]

    def batches(self) -> bool:
        """Whether to try several jobs in one run of the preprocessor."""
        return True

    def steps(self, job: Job, scratch: str) -> list[Step]:
        return self._steps([*self._flags, *self.prefix_maps(job)], self._install.lld, job, f"{scratch}/")

    def recipe(self, job: Job) -> list[Step]:
        return self._steps(self._portable_flags, self._portable.lld, portable_job(job), "")

    def check(self, code: bytes) -> dict[str, dict[str, int]]:
        return check_object(code, self.arch, self._version)

    def _common(self, install: Install) -> list[str]:
        flags = [
            *install.clang,
            *_ALWAYS,
            *self.language_flags(install),
            f"-mcode-object-version={self._version}",
        ]
        if self.links_device_libs:
            libraries = install.device_libs
            flags += [
                f"--rocm-device-lib-path={libraries}" if libraries else "-nogpulib",
                "-Werror=date-time",
            ]
        return flags

    def _steps(self, flags: Sequence[str], lld: Sequence[str], job: Job, prefix: str) -> list[Step]:
        relocatable = f"{prefix}kernel.o"
        link = Step([*lld, "-shared", "--no-undefined", "--threads=1", relocatable, "-o", prefix + OBJECT])
        return [self._clang(flags, job, ["-c", "-o", relocatable]), link]

    def _clang(self, flags: Sequence[str], job: Job, action: Sequence[str]) -> Step:
        argv = [*flags, *self.job_flags(job), *job.options, *action]
        if len(job.sources) == 1:
            return Step([*argv, job.sources[0]])
        return Step([*argv, "-"], "".join(f'{self.include_directive} "{source}"\n' for source in job.sources))


def source_folders(job: Job) -> list[str]:
    return [folder for folder in dict.fromkeys(map(os.path.dirname, job.sources)) if folder]
