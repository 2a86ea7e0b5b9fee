"""What HIP, OpenCL C and assembly share: clang makes a relocatable object, and lld links it."""

import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from kbake.backends.clang.find import Install
from kbake.backends.clang.options import HIDES_LOOKUPS, RECORDS_COMMAND, RULES
from kbake.backends.compiler import OBJECT, Compiler, JobContext, Product, Scan, Step
from kbake.backends.host import Identity
from kbake.backends.objects import check_object
from kbake.backends.portable import external_folders, portable_job
from kbake.backends.scanning.assembler import AssemblerFiles
from kbake.backends.scanning.headers import Headers
from kbake.backends.scanning.options import Effect, named_files, paths_in
from kbake.model.digest import digest
from kbake.model.job import Job
from kbake.model.object_info import ObjectInfo
from kbake.model.target import TargetId
from kbake.model.tool_version import ToolVersion

# A distribution's clang.cfg holds host flags, which are errors on a device.
_ALWAYS = ("--no-default-config", "-fno-crash-diagnostics", "-fdebug-compilation-dir=.")
_RELOCATABLE = "kernel.o"


class Setup(NamedTuple):
    """All that the compilers of one arch are made from."""

    install: Install
    arch: TargetId
    code_object_version: int
    has_unseen_options: bool
    """Whether clang can get options that kbake does not see, from a wrapper or from a variable."""
    environment_facts: Mapping[str, str]
    headers: Headers
    assembler_files: AssemblerFiles


class Clang(Compiler):
    links_device_libs = True
    include_directive = "#include"

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.arch = setup.arch
        least = Effect.POSITIONAL if setup.has_unseen_options else Effect.PLAIN  # one of them may be -g
        self.effect_of = lru_cache(maxsize=1024)(lambda options: max(least, RULES.effect(options)))
        install, version = setup.install, setup.code_object_version
        self._portable = install.portable()
        self._flags = self._common_flags(install)
        self._portable_flags = self._common_flags(self._portable)
        tools = {
            "clang": ToolVersion(install.clang.version, install.clang.fingerprint, version),
            "lld": ToolVersion(install.lld.version, install.lld.fingerprint),
        }
        facts = {"the compiler": install.clang.fingerprint, "the linker": install.lld.fingerprint}
        if self.links_device_libs and install.device_libs:
            tools["device_libs"] = ToolVersion("", install.device_libs_fingerprint)
            facts["the device libraries"] = install.device_libs_fingerprint
        facts["the code object version"] = str(version)
        facts["the toolchain's layout"] = digest(self._portable_flags)
        self.identity = Identity({**facts, **setup.environment_facts}, tools)
        self.programs = install.programs

    @abstractmethod
    def language_flags(self, install: Install) -> list[str]: ...

    def job_flags(self, job: Job) -> list[str]:
        return [f"-I{folder}" for folder in job.includes] + [f"-D{name}={value}" for name, value in job.defines]

    def code_after_sources(self, job: Job) -> str:
        return ""

    def command(self, job: Job, action: Sequence[str], more_code: str = "") -> Step:
        """Clang on the job's sources, with all of the job's flags."""
        return self._command([*self._flags, *self._prefix_maps(job)], job, action, more_code)

    def steps(self, job: Job, prefix: str) -> list[Step]:
        return [self.command(job, ["-c", "-o", prefix + _RELOCATABLE]), _link(self.setup.install, prefix)]

    def recipe(self, job: Job) -> list[Step]:
        compiling = self._command(self._portable_flags, portable_job(job), ["-c", "-o", _RELOCATABLE])
        return [compiling, _link(self._portable, "")]

    def inspect(self, product: Product) -> ObjectInfo:
        return check_object(product.code, self.arch, self.setup.code_object_version)

    def side_files(self, job: Job) -> re.Pattern[str] | None:
        if self.effect_of(job.options) is not Effect.UNKNOWN:
            return None
        names = [r"kernel\.(co|o|d|dwo|json|su|gcno|opt\.\w+|stats)", *map(re.escape, RULES.written_names(job.options))]
        if any("save-temps" in option or option.startswith("@") for option in job.options):
            stem = re.escape(os.path.splitext(os.path.basename(job.sources[0]))[0])
            own = "|".join(map(re.escape, job.sources))
            names.append(rf"(?!({own})$){stem}(-hip-.*|(\.tmp)?\.(bc|i|cli|s|o))")
        return re.compile("|".join(names))

    def advice(self, job: Job, message: str) -> list[str]:
        unknown = re.search(r"(?:unknown|Unknown command line) argument:? ('[^']*')", message)
        remedy = unknown and f"Remove {unknown[1]}, which is for another compiler, or name that one with clang=."
        return RULES.advice(job.options, str(self.arch)) or ([remedy] if remedy else [])

    def scan_options(self, job: Job, context: JobContext) -> tuple[list[str], Scan]:
        """The job's options with those of its response files, and the files that unknown options make clang read.

        The driver is asked for the commands that it would run, because it finds some of those files by itself.
        """
        if self.effect_of(job.options) is not Effect.UNKNOWN:
            return list(job.options), Scan(())
        options, scan = RULES.expanded(job.options, context.files)
        command = self.steps(job, context.prefix)[0]
        listing = context.run(command._replace(argv=[*command.argv, "-###"])).stderr
        words = [word for line in listing.splitlines() if line.startswith(' "') for word in shlex.split(line)[1:]]
        words += re.findall(r"^Configuration file: (.*)", listing, re.MULTILINE)
        written = self.side_files(job)
        paths = [
            path
            for path in paths_in([*options, *words])
            if not path.startswith(context.scratch)
            and path not in self.programs
            and not (written and written.fullmatch(path))
        ]
        scan = scan.joined(named_files(paths, context.files))
        recorded = digest(command) if any(map(RECORDS_COMMAND.match, options)) else ""
        return options, scan._replace(
            text=recorded, holds_paths=bool(recorded), volatile=any(map(HIDES_LOOKUPS.match, [*options, *words]))
        )

    def _prefix_maps(self, job: Job) -> list[str]:
        """Keeps this machine's paths out of `__FILE__` and debug information."""
        install = self.setup.install
        folders = {install.resource_dir: "clang", install.rocm: "rocm"} | external_folders(job)
        return [f"-ffile-prefix-map={folder}={folders[folder]}" for folder in sorted(folders, key=len) if folder]

    def _common_flags(self, install: Install) -> list[str]:
        version = f"-mcode-object-version={self.setup.code_object_version}"
        flags = [*install.clang.command, *_ALWAYS, *self.language_flags(install), version]
        if self.links_device_libs:
            libraries = f"--rocm-device-lib-path={install.device_libs}" if install.device_libs else "-nogpulib"
            flags += [libraries, "-Werror=date-time"]
        return flags

    def _command(self, flags: Sequence[str], job: Job, action: Sequence[str], more_code: str = "") -> Step:
        is_unknown = self.effect_of(job.options) is Effect.UNKNOWN
        argv = [*flags, *self.job_flags(job), *(RULES.with_bare_outputs(job.options) if is_unknown else job.options)]
        code = self.code_after_sources(job) + more_code
        if len(job.sources) == 1 and not code:
            return Step([*argv, *action, job.sources[0]])
        inclusions = "".join(f'{self.include_directive} "{each}"\n' for each in job.sources)
        return Step([*argv, *action, "-"], inclusions + code)


def _link(install: Install, prefix: str) -> Step:
    flags = ("-shared", "--no-undefined", "--threads=1")
    return Step([*install.lld.command, *flags, prefix + _RELOCATABLE, "-o", prefix + OBJECT])
