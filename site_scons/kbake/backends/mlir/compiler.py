"""mlir-opt lowers a `gpu.module` to assembly, which is then built like any other."""

import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kbake.backends.clang.compiler import Setup
from kbake.backends.clang.languages import Assembly
from kbake.backends.compiler import MAX_INPUT_BYTES, Compiler, JobContext, Product, Scan, Step
from kbake.backends.host import Identity
from kbake.backends.mlir.declaration import PIPELINE
from kbake.backends.portable import portable_job
from kbake.backends.scanning.options import Effect, OptionRules, named_files, paths_in
from kbake.model.digest import sha256
from kbake.model.job import Job
from kbake.model.object_info import ObjectInfo
from kbake.model.tool_version import ToolVersion

DEFAULT_PIPELINE = (
    "gpu-kernel-outlining,gpu.module(canonicalize,cse,expand-strided-metadata,lower-affine,convert-scf-to-cf,"
    "convert-gpu-to-rocdl{{chipset={chipset} use-bare-ptr-memref-call-conv=true}},reconcile-unrealized-casts)"
)
_SCRIPT = (sys.executable, "-I", "-S", "-B", os.path.join(os.path.dirname(__file__), "text_steps.py"))
_PORTABLE_SCRIPT = ("python", "-m", "kbake.backends.mlir.text_steps")
# The lowering passes know no generic target, so they are given its oldest member.
_OLDEST_MEMBER = {"9": "900", "9-4": "942", "10-1": "1010", "10-3": "1030", "11": "1100", "12": "1200"}
_NOTHING = re.compile(r"(?!)")
_RULES = OptionRules(
    takes_value=_NOTHING,
    plain=re.compile(r"--?(allow-unregistered-dialect|verify-each(=\w+)?|mlir-timing)"),
    positional=_NOTHING,
    writes=re.compile(r"--?[\w-]*(tree-dir|reproducer|log-actions-to|profile-actions-to|output-file)="),
    reads_options=re.compile("@"),
)


class MlirOpt(NamedTuple):
    path: str
    version: str
    fingerprint: str
    programs: tuple[str, ...]


class Mlir(Compiler):
    def __init__(self, mlir: MlirOpt, setup: Setup) -> None:
        self._mlir = mlir
        self._setup = setup
        self._assembler = assembler = Assembly(setup)
        self.programs = (*assembler.programs, *mlir.programs)
        tools = {**assembler.identity.tools, "mlir": ToolVersion(mlir.version, mlir.fingerprint)}
        facts = {**assembler.identity.facts, "mlir-opt": mlir.fingerprint}
        facts["kbake's steps for MLIR"] = sha256(Path(_SCRIPT[-1]).read_bytes())
        # mlir-opt takes device libraries only from <toolkit>/amdgcn/bitcode.
        self._toolkit = setup.install.device_libs.rpartition("/amdgcn/bitcode")[0]
        if self._toolkit:
            tools["device_libs"] = ToolVersion("", setup.install.device_libs_fingerprint)
            facts["the device libraries"] = setup.install.device_libs_fingerprint
        self.identity = Identity(facts, tools)

    def scan(self, job: Job, context: JobContext) -> Scan:
        options, named = _RULES.expanded(job.options, context.files)
        written = _RULES.written_names(job.options)
        paths = [path for path in paths_in([*options, dict(job.details)[PIPELINE]]) if path not in written]
        scan = Scan(job.sources).joined(named).joined(named_files(paths, context.files))
        if any(map(context.files.names, paths)):  # a pass may read any file in a folder that it is given
            scan = scan._replace(cacheable=False)
        for source in job.sources:  # it may hold inline assembly, or name bitcode to link
            text = context.files.read(source, MAX_INPUT_BYTES)
            for placeholder, value in job.details:
                text = text if placeholder == PIPELINE else text.replace(placeholder.encode(), value.encode())
            strings = [os.fsdecode(each) for each in re.findall(rb'"([^"\n\\\0]+\.(?:bc|ll|mlir))"', text)]
            scan = scan.joined(named_files(strings, context.files))
            scan = scan._replace(cacheable=scan.cacheable and not re.search(rb"(?i)\.inc(lude|bin)\b", text))
        return scan

    def steps(self, job: Job, prefix: str) -> list[Step]:
        lowering = self._lowering(job, _SCRIPT, self._mlir.path, self._toolkit, prefix)
        return [*lowering, *self._assembler.steps(_assembly(job, prefix), prefix)]

    def recipe(self, job: Job) -> list[Step]:
        lowering = self._lowering(portable_job(job), _PORTABLE_SCRIPT, "mlir-opt", self._toolkit and "rocm", "")
        return [*lowering, *self._assembler.recipe(_assembly(job, ""))]

    def inspect(self, product: Product) -> ObjectInfo:
        return self._assembler.inspect(product)

    def side_files(self, job: Job) -> re.Pattern[str] | None:
        """A pass can write a file too, and can put the path of its input into the object."""
        if _RULES.effect(job.options) is Effect.PLAIN and not dict(job.details)[PIPELINE].strip():
            return None
        own = [r"kernel\.(co|o|s)|lowered\.mlir|filled-.*", *map(re.escape, _RULES.written_names(job.options))]
        return re.compile("|".join(own))

    def advice(self, job: Job, message: str) -> list[str]:
        if "amdgcn bitcode path" not in message:
            return []
        return ["No device libraries were found, and this kernel calls one. Name them with device_libs=."]

    def _lowering(self, job: Job, script: Sequence[str], mlir_opt: str, toolkit: str, prefix: str) -> list[Step]:
        arch, details = self._setup.arch, dict(job.details)
        number = arch.processor.removeprefix("gfx").removesuffix("-generic")
        chipset = f"gfx{_OLDEST_MEMBER.get(number, number)}"
        passes = details.pop(PIPELINE).strip() or DEFAULT_PIPELINE.format(chipset=chipset)
        features = ",".join(sign + name for name, sign in arch.stated.items())
        wave64 = str(not number.startswith("1")).lower()
        target = (
            f'chip={arch.processor} features="{features}" abi={self._setup.code_object_version}00 wave64={wave64} O=3'
        )
        pipeline = (
            f"builtin.module({passes},rocdl-attach-target{{{target}}},"
            f'gpu-module-to-binary{{format=isa toolkit="{toolkit or "none"}"}})'
        )
        values = {placeholder[2:-1]: value for placeholder, value in details.items()}
        filled, lowered = f"{prefix}filled-{os.path.basename(job.sources[-1])}", f"{prefix}lowered.mlir"
        flags = ("--mlir-disable-threading", "--mlir-print-op-on-diagnostic=false", f"--pass-pipeline={pipeline}")
        return [
            Step([*script, "fill", filled, json.dumps(values), *job.sources]),
            Step([mlir_opt, *flags, *_RULES.with_bare_outputs(job.options), filled, "-o", lowered]),
            Step([*script, "assembly", f"{prefix}kernel.s", lowered]),
        ]


def _assembly(job: Job, prefix: str) -> Job:
    return job._replace(sources=(f"{prefix}kernel.s",), includes=(), defines=(), options=())
