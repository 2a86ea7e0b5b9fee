"""Device-only HIP, with or without HIP's own headers."""

import re
from collections.abc import Collection, Sequence

from kbake.backends.clang import INSTANTIATE
from kbake.backends.clang.compiler import Setup
from kbake.backends.clang.find import Install
from kbake.backends.clang.precompiled import PrecompiledHeaders
from kbake.backends.clang.preprocessing import Preprocessing, list_source
from kbake.backends.clang.skipped_prelude import SkippedPreludes
from kbake.backends.compiler import Compiled, JobContext, Scan, run_steps
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.model.symbols import only_instance

_WAVE_SIZE = "__AMDGCN_WAVEFRONT_SIZE"
_WAVE_OPTION = re.compile(r"(-m|-mno-|\+|-)wavefrontsize(64|32)")
_WAVE64 = ("-mwavefrontsize64", "+wavefrontsize64", "-wavefrontsize32")
_ENTRY_LINE = '#line 1 "entry in solver.yaml"\n'
_NAMES_OF_HIP = r"'(hip/[\w/]+\.h|__(global|device|host|shared|half|launch_bounds|syncthreads)_*|threadIdx|blockIdx)'"
_DEBIAN_PACKAGES = "on Debian, install hipcc and libamdhip64-dev"


class Hip(Preprocessing):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._precompiled = PrecompiledHeaders(self.command, setup.install.rocm)
        self._skipped = SkippedPreludes(self.command)
        self.compiles_sooner_after_scan = bool(setup.install.rocm) and not setup.has_unseen_options

    def language_flags(self, install: Install) -> list[str]:
        headers = [f"--rocm-path={install.rocm}"] if install.rocm else ["-nogpuinc"]
        if install.hip_version:  # otherwise clang reads it from one of several files, or assumes 3.5
            headers.append(f"--hip-version={install.hip_version}")
        return [
            *("-x", "hip", f"--offload-arch={self.arch}", "--cuda-device-only", "--no-gpu-bundle-output"),
            # Otherwise the driver links by itself, through any program named lld that it can find.
            "-fhip-emit-relocatable",
            # Otherwise a symbol is made from the source and output paths.
            "-fuse-cuid=none",
            # This is hipcc's default. A level among the job's options comes later, and so wins.
            "-O3",
            *headers,
        ]

    def job_flags(self, job: Job) -> list[str]:
        flags = super().job_flags(job)
        if not self._lacks_wave_size(job):
            return flags
        size = self._wave_size(job.options)
        return [f"-D{_WAVE_SIZE}={size}", f"-D{_WAVE_SIZE}__={size}", *flags]

    def code_after_sources(self, job: Job) -> str:
        """Host code that names a kernel template makes clang instantiate it, and adds nothing else to the object."""
        name = dict(job.details).get(INSTANTIATE)
        return f"{_ENTRY_LINE}inline void kbake_instantiate() {{ (void)&{name}; }}\n" if name else ""

    def expect(self, job: Job) -> None:
        if self.compiles_sooner_after_scan:
            self._precompiled.expect(job)

    def scan_options(self, job: Job, context: JobContext) -> tuple[list[str], Scan]:
        options, scan = super().scan_options(job, context)
        if self._lacks_wave_size(job) and self._wave_size(options) != self._wave_size(job.options):
            raise KbakeError("a file of options sets the wave size, which HIP's headers need; move that to `options`")
        return options, scan

    def shares_preprocessor(self, job: Job) -> bool:
        # With ROCm, clang includes headers by itself that could see any define.
        return not self.setup.install.rocm and not job.details

    def scan(self, job: Job, context: JobContext) -> Scan:
        if not self.compiles_sooner_after_scan:
            return super().scan(job, context)
        listing = self._skipped.listing(job, context) or list_source(self.command, job, context)
        scan = self.scan_listing(job, context, listing)
        if choice := self._precompiled.choose(job, context, scan, listing.output):
            self._skipped.learn(job, context, listing, choice)
        return scan._replace(shortcut=choice)

    def compile(self, job: Job, context: JobContext, scan: Scan | None) -> Compiled:
        steps = self.steps(job, context.prefix)
        return (scan and self._precompiled.compile(job, context, scan.shortcut, steps)) or run_steps(steps, context)

    def symbol_of(self, name: str, symbols: Collection[str], job: Job, context: JobContext) -> str | None:
        if name == dict(job.details).get(INSTANTIATE) and (symbol := only_instance(name, symbols)):
            return symbol
        listing = ["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-w", "-o", "-"]
        pointer = f'extern "C" {{ __attribute__((device, used)) void *kbake_entry = (void *)&{name}; }}\n'
        try:
            printed = context.run(self.command(job, listing, pointer))
        except KbakeError as error:
            if "error:" not in str(error):
                raise
            return None
        found = re.search(rb"^@kbake_entry = .*? @([\w$.]+)", printed.stdout, re.MULTILINE)
        return found[1].decode() if found else None

    def advice(self, job: Job, message: str) -> list[str]:
        install, remedies = self.setup.install, super().advice(job, message)
        if not install.rocm and re.search(_NAMES_OF_HIP, message):
            if install.has_hip_wrappers:
                remedy = f"HIP's headers were not found. Install ROCm ({_DEBIAN_PACKAGES}), or name it with rocm=."
            else:
                remedy = (
                    "HIP's headers were not found, or cannot be used: like ziglang, this clang lacks the headers that "
                    f"go with them. Install ROCm with its clang ({_DEBIAN_PACKAGES}), and leave out clang=."
                )
            return [remedy]
        if install.rocm and re.search(r"'(cmath|cstdlib)' file not found|standard C\+\+ header", message):
            remedies.append("HIP's headers need those of a C++ library. On Debian, install g++.")
        elif install.rocm and re.search(r"redefinition|conflict|cannot overload", message) and "__clang_" in message:
            remedies.append("If this source is meant to be compiled without HIP's headers, pass rocm=none.")
        return remedies

    def _lacks_wave_size(self, job: Job) -> bool:
        """HIP's headers need this macro until version 7, and clang no longer defines it."""
        given = [*(name for name, _ in job.defines), *job.options]
        return self.setup.install.lacks_wave_size and not any(_WAVE_SIZE in each for each in given)

    def _wave_size(self, options: Sequence[str]) -> int:
        chosen = list(filter(_WAVE_OPTION.fullmatch, options))
        return 64 if not self.arch.processor.startswith("gfx1") or (chosen and chosen[-1] in _WAVE64) else 32
