"""Takes one job to its result: scan, look in the store, else compile, check and publish."""

import os
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from kbake.model.digest import digest, sha256
from kbake.model.errors import KbakeError, brief, suggest
from kbake.model.job import Job
from kbake.run.processes import Cancelled, Processes, StepFailed
from kbake.run.result import Inputs, Result
from kbake.store.atomic import WriteError
from kbake.store.results import Store
from kbake.store.shared import SharedCache
from kbake.store.snapshot import InputChanged, Snapshot, Watch
from kbake.toolchain.advice import with_advice
from kbake.toolchain.compiler import OBJECT, Compiler, Scan, external_folders, portable_path, shell_line
from kbake.toolchain.toolbox import Toolbox

KEY_VERSION = 1
MAX_OBJECT_BYTES = 256 << 20
_ATTEMPTS = 4


class JobFailed(KbakeError):
    def __init__(self, message: str, command: str) -> None:
        super().__init__(message)
        self.command = command


class Outcome(NamedTuple):
    result: Result
    code: bytes
    compiled: bool
    diagnostics: str = ""


class Runner:
    def __init__(
        self,
        snapshot: Snapshot,
        toolbox: Toolbox,
        store: Store,
        cache: SharedCache | None,
        processes: Processes,
        scratch: str,
    ) -> None:
        self._snapshot = snapshot
        self._toolbox = toolbox
        self._store = store
        self._cache = cache
        self._processes = processes
        self._scratch = scratch
        self._inputs: dict[tuple[object, ...], Inputs] = {}
        self._busy: set[str] = set()
        self._turns = threading.Condition()

    def look_up(self, job: Job) -> tuple[str, Result | None]:
        """The job's key, and its result if nothing needs compiling. A job that fails has neither."""
        try:
            with self._attempt(job) as (compiler, scratch):
                key, inputs = self._scan(job, compiler, scratch)
        except JobFailed:
            return "", None
        entry = self._fetch(key)
        return key, entry and _result(key, entry, inputs)

    def run(self, job: Job, entries: Collection[str]) -> Outcome:
        """An object is stored only if its inputs stood still from before the scan until after the compile."""
        for _ in range(_ATTEMPTS):
            with self._attempt(job) as (compiler, scratch):
                started = time.time_ns()
                key, inputs = self._scan(job, compiler, scratch)
                if not self._snapshot.steady_since(inputs.states, started):
                    continue
                with self._alone(key):
                    entry, diagnostics = self._fetch(key), ""
                    compiled = entry is None
                    if compiled:
                        code, diagnostics = self._compile(job, compiler, scratch)
                        if not self._snapshot.steady_since([*inputs.states, *compiler.programs], started):
                            continue
                        entry = {"code": code, "kernels": compiler.check(code)}
                    check_entries(entries, entry["kernels"])
                    if compiled:
                        self._store.put(key, entry)
                    if self._cache and (compiled or not self._cache.has(key)):
                        self._cache.put(key, entry)
                    return Outcome(_result(key, entry, inputs), entry["code"], compiled, diagnostics)
        raise InputChanged(f"a file that {job.path(job.sources[0])} reads")

    @contextmanager
    def _attempt(self, job: Job) -> Iterator[tuple[Compiler, str]]:
        compiler = self._toolbox.compiler(job.language, job.arch)
        try:
            with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as scratch:
                yield compiler, scratch
        except OSError as error:
            raise WriteError(self._scratch, error) from None
        except (Cancelled, WriteError):
            raise
        except KbakeError as error:
            steps = compiler.steps(job, tempfile.gettempdir())
            raise JobFailed(with_advice(str(error), steps[0].argv), shell_line(self._folder(job), steps)) from None

    @contextmanager
    def _alone(self, key: str) -> Iterator[None]:
        """Of two jobs that come to the same key, one compiles, at any job count."""
        with self._turns:
            self._turns.wait_for(lambda: key not in self._busy)
            self._busy.add(key)
        try:
            yield
        finally:
            with self._turns:
                self._busy.remove(key)
                self._turns.notify_all()

    def _folder(self, job: Job) -> str:
        return os.path.join(self._snapshot.root, job.folder)

    def _scan(self, job: Job, compiler: Compiler, scratch: str) -> tuple[str, Inputs]:
        folder = self._folder(job)
        try:
            scan = compiler.scan(
                job, Watch(self._snapshot), scratch, lambda step: self._processes.run(step, folder, scratch)
            )
        except FileNotFoundError:
            raise StepFailed("the preprocessor reported success but wrote nothing") from None
        inputs = self._inputs_of(job, scan)
        if not scan.cacheable:
            content: object = os.urandom(16)
        elif scan.text is None:
            content = inputs.sources
        else:
            content = (scan.text, [inputs.states[job.path(path)] for path in scan.verbatim])
            job = job._replace(defines=(), includes=())
        return digest(KEY_VERSION, compiler.facts, compiler.recipe(job), content), inputs

    def _inputs_of(self, job: Job, scan: Scan) -> Inputs:
        folders = external_folders(job)
        volatile = scan.volatile or not scan.cacheable
        if (key := (job.folder, scan.read, scan.missed, volatile, *folders)) not in self._inputs:
            states = {path: self._snapshot.state(path) for path in map(job.path, scan.read + scan.missed)}
            sources = []
            for path in scan.read:
                if (state := states[job.path(path)]) is None:
                    raise InputChanged(job.path(path))
                sources.append((portable_path(path, folders), state))
            self._inputs[key] = Inputs(states, tuple(sources), volatile)
        return self._inputs[key]

    def _fetch(self, key: str) -> Any:
        entry = self._store.get(key)
        if entry is None and self._cache and (entry := self._cache.get(key)):
            self._store.put(key, entry)
        return entry

    def _compile(self, job: Job, compiler: Compiler, scratch: str) -> tuple[bytes, str]:
        outputs = [self._processes.run(step, self._folder(job), scratch) for step in compiler.steps(job, scratch)]
        try:
            with open(f"{scratch}/{OBJECT}", "rb") as file:
                if (size := os.fstat(file.fileno()).st_size) > MAX_OBJECT_BYTES:
                    raise StepFailed(f"the object has {size:,} bytes, over the limit of {MAX_OBJECT_BYTES:,}")
                return file.read(), "".join(output.stderr for output in outputs).strip()
        except FileNotFoundError:
            raise StepFailed("the toolchain reported success but wrote no object") from None


def check_entries(entries: Collection[str], kernels: Collection[str]) -> None:
    for entry in entries:
        if entry not in kernels:
            mangled = any(name.startswith("_Z") and entry in name for name in kernels)
            remedy = 'declare the kernel extern "C"' if mangled else suggest(entry, kernels)
            raise KbakeError(f"the object has no entry point {brief(entry)}; {remedy}")


def _result(key: str, entry: Any, inputs: Inputs) -> Result:
    return Result(key, sha256(entry["code"]), len(entry["code"]), entry["kernels"], inputs)
