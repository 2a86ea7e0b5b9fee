"""MLIR: mlir-opt lowers a `gpu.module` to assembly, which is then built like any other."""

import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from kbake.backends.assembly import Assembly
from kbake.backends.compiler import Output, Scan, Step, portable_job
from kbake.backends.find import Install
from kbake.backends.includes import named_in_options
from kbake.backends.programs import Probe
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.model.files import Files
from kbake.model.job import Job
from kbake.model.target import TargetId

DEFAULT_PIPELINE = (
    "gpu-kernel-outlining,gpu.module(canonicalize,cse,expand-strided-metadata,lower-affine,convert-scf-to-cf,"
    "convert-gpu-to-rocdl{{chipset={chipset} use-bare-ptr-memref-call-conv=true}},reconcile-unrealized-casts)"
)
_SCRIPT = (sys.executable, "-I", "-S", "-B", os.path.join(os.path.dirname(__file__), "mlir_text.py"))
_PORTABLE_SCRIPT = ("python", "-m", "kbake.backends.mlir_text")
# The lowering passes know no generic target, so they are given its oldest member.
_OLDEST_MEMBER = {"9": "900", "9-4": "942", "10-1": "1010", "10-3": "1030", "11": "1100", "12": "1200"}


class MlirOpt(NamedTuple):
    path: str
    version: str
    fingerprint: str
    programs: tuple[str, ...]


def find_mlir_opt(named: str, probe: Probe) -> MlirOpt:
    remedy = "install MLIR's tools (Debian: mlir-22-tools), or name mlir-opt with mlir="
    names = ["mlir-opt", *(f"mlir-opt-{major}" for major in range(30, 18, -1))]
    if named:
        names = [os.path.join(named, name) for name in names] if os.path.isdir(named) else [named]
    path = next(filter(None, map(probe.which, names)), None)
    if not path:
        cause = f"mlir={named}: there is no such program" if named else "a solver is in MLIR, and there is no mlir-opt"
        raise KbakeError(f"{cause}; {remedy}")
    try:
        version = re.search(r"^.*LLVM version.*", probe.ask(path, "--version"), re.MULTILINE)
        if not version or "rocdl-attach-target" not in probe.ask(path, "--help"):
            raise KbakeError("it is not an mlir-opt with the ROCDL target")
    except KbakeError as error:
        raise KbakeError(f"mlir={path}: {error}; {remedy}") from None
    programs = probe.with_libraries([path])
    return MlirOpt(path, version[0].strip(), digest(version[0], probe.hashes(programs)), tuple(programs))


class Mlir(Assembly):
    def __init__(
        self, mlir: MlirOpt, install: Install, arch: TargetId, version: int, environment: Mapping[str, str]
    ) -> None:
        super().__init__(install, arch, version, environment)
        self._mlir = mlir
        self.programs = (*self.programs, *mlir.programs)
        self.tools = {**self.tools, "mlir": {"version": mlir.version, "fingerprint": mlir.fingerprint}}
        self.facts = {**self.facts, "mlir-opt": mlir.fingerprint}
        # mlir-opt takes device libraries only from <toolkit>/amdgcn/bitcode.
        self._toolkit = install.device_libs.rpartition("/amdgcn/bitcode")[0]
        if self._toolkit:
            fingerprint = install.fingerprints["device_libs"]
            self.tools = {**self.tools, "device_libs": {"version": "", "fingerprint": fingerprint}}
            self.facts = {**self.facts, "the device libraries": fingerprint}

    def scan(self, job: Job, files: Files, scratch: str, run: Callable[[Step], Output]) -> Scan:
        named = named_in_options(job, files)
        return Scan(job.sources + named.read, named.missed)

    def steps(self, job: Job, scratch: str) -> list[Step]:
        lowering = self._lowering(job, _SCRIPT, self._mlir.path, self._toolkit, f"{scratch}/")
        return [*lowering, *self._steps(self._flags, self._install.lld, _assembly(job, f"{scratch}/"), f"{scratch}/")]

    def recipe(self, job: Job) -> list[Step]:
        lowering = self._lowering(portable_job(job), _PORTABLE_SCRIPT, "mlir-opt", self._toolkit and "rocm", "")
        return [*lowering, *self._steps(self._portable_flags, self._portable.lld, _assembly(job, ""), "")]

    def job_flags(self, job: Job) -> list[str]:
        return []

    def _lowering(self, job: Job, script: Sequence[str], mlir_opt: str, toolkit: str, prefix: str) -> list[Step]:
        processor = self.arch.processor
        number = processor.removeprefix("gfx").removesuffix("-generic")
        passes = job.pipeline or DEFAULT_PIPELINE.format(chipset=f"gfx{_OLDEST_MEMBER.get(number, number)}")
        features = ",".join(sign + name for name, sign in self.arch.stated.items())
        wave64 = str(not number.startswith("1")).lower()
        target = f'chip={processor} features="{features}" abi={self._version}00 wave64={wave64} O=3'
        pipeline = (
            f"builtin.module({passes},rocdl-attach-target{{{target}}},"
            f'gpu-module-to-binary{{format=isa toolkit="{toolkit or "none"}"}})'
        )
        filled, lowered = f"{prefix}filled-{os.path.basename(job.sources[-1])}", f"{prefix}lowered.mlir"
        return [
            Step([*script, "fill", filled, json.dumps(dict(job.values)), *job.sources]),
            Step(
                [
                    mlir_opt,
                    "--mlir-disable-threading",
                    "--mlir-print-op-on-diagnostic=false",
                    f"--pass-pipeline={pipeline}",
                    *job.options,
                    filled,
                    "-o",
                    lowered,
                ]
            ),
            Step([*script, "assembly", f"{prefix}kernel.s", lowered]),
        ]


def _assembly(job: Job, prefix: str) -> Job:
    return job._replace(sources=(f"{prefix}kernel.s",), options=())
