"""What nvcc and NVRTC share: a CUDA or HIP source becomes a cubin in one step."""

import os
import re
from abc import abstractmethod
from collections.abc import Collection

from kbake.backends.clang import INSTANTIATE
from kbake.backends.compiler import OBJECT, Compiler, JobContext, Product, Scan, Step
from kbake.backends.cuda.find import CCBIN, Toolkit
from kbake.backends.cuda.options import DROPPED, RECORDS_FOLDER, RULES
from kbake.backends.host import Host, Identity
from kbake.backends.objects import check_object
from kbake.backends.portable import portable_job
from kbake.backends.scanning.headers import Headers, HeaderUse
from kbake.backends.scanning.options import Effect, named_files, paths_in
from kbake.backends.scanning.preprocessed import Preprocessed
from kbake.model.digest import digest
from kbake.model.job import Job
from kbake.model.object_info import ObjectInfo
from kbake.model.symbols import only_instance
from kbake.model.target import TargetId
from kbake.model.tool_version import ToolVersion

HIP_HEADERS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hip_on_cuda")


class Cuda(Compiler):
    def __init__(self, toolkit: Toolkit, arch: TargetId, host: Host, headers: Headers) -> None:
        self.toolkit = toolkit
        self.arch = arch
        self._headers = headers
        has_unseen_options = host.environment.may_add_options or _is_script(toolkit.command[0])
        self._least_effect = Effect.POSITIONAL if has_unseen_options else Effect.PLAIN
        tools = {toolkit.name: ToolVersion(toolkit.version, toolkit.fingerprint)}
        self.identity = Identity({"the compiler": toolkit.fingerprint, **host.environment_facts}, tools)
        self.programs = toolkit.programs
        # As the host's preprocessor, clang would choose among the installed C++ libraries, which no file tells.
        self.scan_is_costly = not any(os.path.basename(path).startswith("clang") for path in self.programs)

    @abstractmethod
    def command(self, toolkit: Toolkit, job: Job, hip_headers: str, output: str) -> Step: ...

    @abstractmethod
    def preprocess(self, job: Job, context: JobContext) -> tuple[Preprocessed, HeaderUse]: ...

    def scan(self, job: Job, context: JobContext) -> Scan:
        files, effect = context.files, max(self._least_effect, RULES.effect(job.options))
        options, named = RULES.expanded(job.options, files)
        if effect is Effect.UNKNOWN:
            written = RULES.written_names(job.options)
            named = named.joined(named_files([path for path in paths_in(options) if path not in written], files))
        text, use = self.preprocess(job, context)
        scan = self._headers.scan(job.folder, files, use._replace(read=(*job.sources, *use.read)))
        fingerprint, suffices = text.fingerprint()
        if any(map(RECORDS_FOLDER.match, options)):
            fingerprint, scan = digest(fingerprint, context.folder), scan._replace(holds_paths=True)
        volatile = scan.volatile or self._headers.has_test_that_flags_can_change(job, options, files, scan)
        scan = scan._replace(text=fingerprint, text_suffices=suffices and effect is Effect.PLAIN, volatile=volatile)
        return scan.joined(named)

    def steps(self, job: Job, prefix: str) -> list[Step]:
        return [self.command(self.toolkit, with_own_outputs(job), HIP_HEADERS, prefix + OBJECT)]

    def recipe(self, job: Job) -> list[Step]:
        toolkit = self.toolkit
        # The host compiler only preprocesses, and the toolkit's fingerprint stands for it.
        flags = tuple(flag.replace(toolkit.root, "cuda") for flag in toolkit.flags if not flag.startswith(CCBIN))
        portable = toolkit._replace(command=(toolkit.name,), root="cuda", flags=flags)
        return [self.command(portable, with_own_outputs(portable_job(job)), os.path.basename(HIP_HEADERS), OBJECT)]

    def inspect(self, product: Product) -> ObjectInfo:
        return check_object(product.code, self.arch)

    def symbol_of(self, name: str, symbols: Collection[str], job: Job, context: JobContext) -> str | None:
        return only_instance(name, symbols) if name == dict(job.details).get(INSTANTIATE) else None

    def advice(self, job: Job, message: str) -> list[str]:
        return RULES.advice(job.options, str(self.arch))

    def side_files(self, job: Job) -> re.Pattern[str] | None:
        if RULES.effect(job.options) is not Effect.UNKNOWN:
            return None
        stem = re.escape(os.path.splitext(os.path.basename(job.sources[-1]))[0])
        kept = rf"{stem}(\.\w+)*\.(ii|ptx|cubin|fatbin|module_id|gpu|d)|{stem}\.(cudafe1|fatbin)\..*"
        return re.compile("|".join([r"kernel\.(co|d)", kept, *map(re.escape, RULES.written_names(job.options))]))


def without_layout(text: bytes) -> Preprocessed:
    """Drops the indents and empty lines that comments leave, unless they may be part of a raw string."""
    if re.search(rb'\b(u8|[uUL])?R"', text):
        return Preprocessed(text)
    return Preprocessed(b"\n".join(filter(None, map(bytes.strip, text.split(b"\n")))))


def with_own_outputs(job: Job) -> Job:
    kept = [word for group in RULES.grouped(job.options) if not DROPPED.fullmatch(" ".join(group)) for word in group]
    return job._replace(options=tuple(RULES.with_bare_outputs(kept)))


def _is_script(program: str) -> bool:
    """A wrapper around nvcc may add an option such as `-lineinfo`."""
    with open(program, "rb") as file:
        return file.read(2) == b"#!" and "python" not in os.path.basename(program)
