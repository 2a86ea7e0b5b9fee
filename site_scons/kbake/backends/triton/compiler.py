"""Sends Triton jobs to workers, and makes a job's key of what its source imports."""

import json
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from kbake.backends.compiler import OBJECT, Compiled, Compiler, JobContext, Product, Scan, Step, read_object_file
from kbake.backends.host import Identity
from kbake.backends.objects import check_object
from kbake.backends.portable import external_folders, portable_job
from kbake.backends.triton import LAYOUT_FREE_VARIABLES
from kbake.backends.triton.details import ENTRY, OWN_DEFINES, TYPE_OF
from kbake.backends.triton.messages import REPLY, Imports, Installation, Kernel, Launch, ReadFile, Request
from kbake.backends.triton.spellings import SMALL_BYTES, parse_type
from kbake.model.arguments import SCRATCH
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.model.files import WHERE_IT_LEADS, Search
from kbake.model.job import Job
from kbake.model.object_info import Argument, ObjectInfo
from kbake.model.record import decode, from_json, to_json
from kbake.model.target import TargetId
from kbake.model.tool_version import ToolVersion

WORKER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "worker/start.py")
PORTABLE_WORKER = ("python", "-m", "kbake.backends.triton.worker.start", "{}")
_SCRATCH_DIVISOR = 128  # of a tensor descriptor's address
# The options that are known to put no line number and no path into the object.
_LAYOUT_FREE_OPTIONS = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz"),
    *("default_dot_input_precision", "waves_per_eu", "matrix_instr_nonkdim", "kpack", "allow_flush_denorm"),
    "launch_cooperative_grid",
)


class Install(NamedTuple):
    python: str
    triton: Installation
    fingerprint: str
    worker_fingerprint: str
    programs: tuple[str, ...]


class _Facts(NamedTuple):
    """What a product holds beside its code."""

    threads: int
    shared_bytes: int
    signature: str
    """The parameters' types as a JSON object, in the function's order."""
    tensor_memory: int
    global_scratch: int
    blocks_per_program: int
    cooperative: int


class _Source(NamedTuple):
    """What the jobs of one source share."""

    scan: Scan
    """Its text stands for the files without their comments and layout."""
    states: Mapping[str, str | None]
    sees_positions: bool


class TritonCompiler(Compiler):
    """What compiling a source and compiling recorded IR have in common."""

    def __init__(self, install: Install, arch: TargetId, own: Mapping[str, str], passed: Mapping[str, str]) -> None:
        """`own` are Triton's environment variables, and `passed` those that every compiler gets."""
        self._install = install
        self._arch = arch
        variables = {**passed, **own}
        self._variables_are_known = all(name in LAYOUT_FREE_VARIABLES or name.startswith("NIX_") for name in variables)
        self._worker = (install.python, WORKER, json.dumps(own))
        self.programs = install.programs
        facts = {
            "Triton": install.fingerprint,
            "the version of Triton's Python": install.triton.python_version,
            "kbake's Triton worker": install.worker_fingerprint,
            **{f"the environment variable {name}": digest(value) for name, value in sorted(variables.items())},
        }
        tool = ToolVersion(f"Triton {install.triton.version}", install.fingerprint, None if arch.capability else 5)
        self.identity = Identity(facts, {"triton": tool}, install.python, install.triton.python_version)

    def advice(self, job: Job, message: str) -> list[str]:
        if re.search("unsupported target: |does not support target ", message):
            version, arch = self._install.triton.version, self._arch.processor
            return [f"Triton {version} cannot compile for {arch}. Leave that arch out with the solver's `applies`."]
        if re.search("'str' object (is not callable|has no attribute '__(module|name)__')", message):
            return ["To give a define a function of the source, put @ before its name, as in ACTIVATION: '@gelu'."]
        return []

    def _checked(self, code: bytes) -> ObjectInfo:
        return check_object(code, self._arch, None if self._arch.capability else 5, exact=False)


class Triton(TritonCompiler):
    scan_is_costly = True

    def __init__(self, install: Install, arch: TargetId, own: Mapping[str, str], passed: Mapping[str, str]) -> None:
        super().__init__(install, arch, own, passed)
        self._sources: dict[tuple[object, ...], _Source] = {}
        self._lock = threading.Lock()

    def scan(self, job: Job, context: JobContext) -> Scan:
        source = self._source(job, context)
        options_are_known = all(option.partition("=")[0].strip() in _LAYOUT_FREE_OPTIONS for option in job.options)
        if options_are_known and self._variables_are_known and not source.sees_positions:
            return source.scan._replace(text=digest(source.scan.text, job.defines), text_suffices=True)
        # An assertion or a line table can name a file of Triton's own.
        return source.scan._replace(text=digest(source.scan.text, self._install.triton.folder))

    def steps(self, job: Job, prefix: str) -> list[Step]:
        return [self._step(self._worker, job, Request(prefix, _kernel(job)))]

    def recipe(self, job: Job) -> list[Step]:
        """The scan's text has those facts about the GPU that count."""
        return [self._step(PORTABLE_WORKER, portable_job(job)._replace(gpu=None), Request("", _kernel(job)))]

    def compile(self, job: Job, context: JobContext, scan: Scan | None) -> Compiled:
        (step,) = self.steps(job, context.prefix)
        diagnostics = context.ask(step).stderr.strip()
        launch = from_json(Launch, Path(context.output_folder, REPLY).read_text())
        _check_unchanged(launch.files, job, context)
        facts = {name: getattr(launch, name) for name in _Facts._fields} | {"signature": json.dumps(launch.signature)}
        return Compiled(Product(read_object_file(f"{context.output_folder}/{OBJECT}"), {}, facts), diagnostics)

    def inspect(self, product: Product) -> ObjectInfo:
        info = self._checked(product.code)
        try:
            facts = decode(_Facts, dict(product.facts))
            signature = decode(dict[str, str], json.loads(facts.signature))
        except ValueError:
            raise KbakeError("the object came without the launch that Triton decided") from None
        entries = {
            name: entry._replace(
                block=(facts.threads,),
                shared_bytes=facts.shared_bytes,
                tensor_memory=facts.tensor_memory,
                global_scratch=facts.global_scratch,
                blocks_per_program=facts.blocks_per_program,
                cooperative=facts.cooperative,
                args=_described(entry.args, signature, bool(facts.global_scratch)),
            )
            for name, entry in info.entries.items()
        }
        return info._replace(entries=entries)

    def _step(self, worker: Sequence[str], job: Job, request: Request) -> Step:
        return Step(
            [*worker, self._arch.processor, to_json(job.gpu), job.sources[0], *job.includes], to_json(request) + "\n"
        )

    def _source(self, job: Job, context: JobContext) -> _Source:
        key = (context.folder, job.sources, job.includes, job.gpu)
        with self._lock:
            known = self._sources.get(key)
            if not known or any(context.files.state(path) != state for path, state in known.states.items()):
                context.ask(self._step(self._worker, job, Request(context.prefix, None)))
                imports = from_json(Imports, Path(context.output_folder, REPLY).read_text())
                _check_unchanged(imports.files, job, context)
                known = self._sources[key] = _read_imports(imports, job, context)
            return known


def _kernel(job: Job) -> Kernel:
    details = dict(job.details)
    if ENTRY not in details:
        raise KbakeError("the source's extension comes from a placeholder; add `language: triton`")
    own = details[OWN_DEFINES].split()
    return Kernel(
        details[ENTRY],
        {name.removeprefix(TYPE_OF): value for name, value in job.details if name.startswith(TYPE_OF)},
        {name: value for name, value in job.defines if name in own},
        {name: value for name, value in job.defines if name not in own},
        job.options,
    )


def _described(args: Sequence[Argument], signature: Mapping[str, str], has_scratch: bool) -> tuple[Argument, ...]:
    """The signature's parameters come first. Triton adds a pointer to its scratch memory, and one for a profiler."""
    own = [
        Argument(*arg[:2], spelt.argument_type, spelt.divisor or 0, name, spelt.element, SMALL_BYTES * spelt.is_small)
        for arg, name, spelt in zip(args, signature, map(parse_type, signature.values()), strict=False)
    ]
    own += [Argument(*arg[:2], SCRATCH, _SCRATCH_DIVISOR) for arg in args[len(own) :][:has_scratch]]
    return (*own, *(arg._replace(type="null") for arg in args[len(own) :]))


def _read_imports(imports: Imports, job: Job, context: JobContext) -> _Source:
    relative = _as_the_job_sees([file.path for file in imports.files], job, context)
    # An installed package is no part of the project, even where the virtual environment lies inside it.
    files = {file.path if file.is_installed else path: file for file, path in zip(imports.files, relative, strict=True)}
    states = {path: context.files.state(path) for path in files}
    read = tuple(path for path in files if context.files.is_file(path))
    # Resolving a path looks at each folder above it, and those differ between checkouts.
    above = {f"{folder}/." for path in read for folder in Path(os.path.realpath(files[path].path)).parents}
    outside = tuple(f"{folder}/" for folder in external_folders(job))
    found = [
        (
            file.name if path[0] == "/" or file.path.startswith(outside) else os.path.normpath(job.path(path)),
            file.syntax or states[path],
        )
        for path, file in files.items()
        if states[path] and os.path.realpath(file.path) + "/." not in (above if path.endswith("/.") else ())
    ]
    assert job.gpu
    text = digest(imports.source, found, job.gpu.lds_bytes, imports.answers)
    watched = _as_the_job_sees(imports.watched, job, context)
    leads = [path + WHERE_IT_LEADS for path in (".", *job.sources)]  # a worker knows these by their real paths
    probed = (*(files.keys() - read), *watched, *leads)
    searches = tuple(Search(_as_the_job_sees(each.folders, job, context), each.names) for each in imports.searches)
    scan = Scan(
        read,
        tuple(sorted(probed)),
        searches,
        text,
        cacheable=not imports.starts_programs,
        of_this_machine=tuple(map(job.path, watched)),
    )
    return _Source(scan, states, imports.sees_positions)


def _check_unchanged(files: Sequence[ReadFile], job: Job, context: JobContext) -> None:
    """A worker keeps what it has imported, so it may have read a file before the job began."""
    for file, path in zip(files, _as_the_job_sees([file.path for file in files], job, context), strict=True):
        if file.sha256 and context.files.state(path) != file.sha256:
            raise KbakeError(f"{os.path.normpath(job.path(path))} changed during the build; build again")


def _as_the_job_sees(paths: Iterable[str], job: Job, context: JobContext) -> tuple[str, ...]:
    """A path inside the project is made relative to the job's folder, so that the checkout can move."""
    folder = os.path.join(os.path.realpath(context.folder), "")
    project = os.path.join(os.path.realpath(context.folder.removesuffix(job.folder) or folder), "")
    up = os.path.join(os.path.relpath(project, folder), "")
    return tuple(
        path.removeprefix(folder) if path.startswith(folder) else path.replace(project, up, path.startswith(project))
        for path in paths
    )
