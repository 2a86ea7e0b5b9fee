"""Stands where a compiler would, and needs no tool: it reads the object."""

import sys
from collections.abc import Sequence

from kbake.backends.compiler import MAX_OBJECT_BYTES, OBJECT, Compiled, Compiler, JobContext, Product, Scan, Step
from kbake.backends.host import Host, Identity
from kbake.backends.objects import check_prebuilt
from kbake.backends.portable import portable_job
from kbake.backends.prebuilt import bundle
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.model.object_info import ObjectInfo
from kbake.model.target import TargetId


class Prebuilt(Compiler):
    programs = ()
    is_worth_a_worker = False

    def __init__(self, arch: TargetId, newest_version: int) -> None:
        """`newest_version` is that of `code_object_version=`, or 0."""
        self._arch = arch
        self._newest_version = newest_version
        self.identity = Identity({"the code object version": str(newest_version)}, {})

    def scan(self, job: Job, context: JobContext) -> Scan:
        if len(job.sources) > 1:
            raise KbakeError("prebuilt objects cannot be joined; give each a kernel of its own")
        return Scan(job.sources)

    def steps(self, job: Job, prefix: str) -> list[Step]:
        return [Step([sys.executable, "-m", bundle.__name__, str(self._arch), job.sources[-1], prefix + OBJECT])]

    def recipe(self, job: Job) -> list[Step]:
        return [Step(["python", *step.argv[1:]]) for step in self.steps(portable_job(job), "")]

    def compile(self, job: Job, context: JobContext, scan: Scan | None) -> Compiled:
        data = context.files.read(job.sources[-1], MAX_OBJECT_BYTES)
        return Compiled(Product(bundle.object_for(data, self._arch), {}), "")

    def inspect(self, product: Product) -> ObjectInfo:
        return check_prebuilt(product.code, self._arch, self._newest_version)


class PrebuiltToolchain:
    def __init__(self, host: Host) -> None:
        self._newest_version = int(host.choices.get("code_object_version", 0))

    def compiler(self, language: str, arch: TargetId) -> Prebuilt:
        return Prebuilt(arch, self._newest_version)

    def accepted(self, archs: Sequence[TargetId]) -> list[TargetId]:
        return list(archs)


def open_toolchain(host: Host) -> PrebuiltToolchain:
    return PrebuiltToolchain(host)
