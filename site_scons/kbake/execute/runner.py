"""Takes one job to its result: scan, look in the store, else compile, check and publish."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from kbake.backends.advice import with_advice
from kbake.backends.compiler import Compiler, shell_line
from kbake.backends.toolbox import Toolbox
from kbake.execute.machine import Machine, Scanned
from kbake.execute.processes import Cancelled, NoWorkers
from kbake.execute.result import Inputs, Result
from kbake.execute.scout import Scout
from kbake.model.digest import sha256
from kbake.model.errors import KbakeError, brief, suggest
from kbake.model.job import Job
from kbake.store.atomic import WriteError
from kbake.store.results import Store
from kbake.store.snapshot import InputChanged

_ATTEMPTS = 4


class SharedCache(Protocol):
    def ask(self, key: str, check: Any) -> None: ...

    def get(self, key: str, check: Any) -> Any: ...

    def offer(self, key: str) -> None: ...


class Cluster(Protocol):
    def compile(self, job: Job, scanned: Scanned) -> tuple[bytes, str] | None: ...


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
        machine: Machine,
        toolbox: Toolbox,
        store: Store,
        cache: SharedCache | None,
        cluster: Cluster | None,
        scratch: str,
        expected: Iterable[Job],
    ) -> None:
        self._machine = machine
        self._toolbox = toolbox
        self._store = store
        self._cache = cache
        self._cluster = cluster
        self._scratch = scratch
        self.scout = Scout(expected, self._scan_ahead)
        self._busy: set[str] = set()
        self._turns = threading.Condition()

    def look_up(self, job: Job) -> tuple[str, Result | None]:
        """The job's key, and its result if nothing needs compiling. A job that fails has neither."""
        try:
            with self._attempt(job) as (compiler, scratch):
                scanned = self._machine.scan(job, compiler, scratch)
        except JobFailed:
            return "", None
        entry = self._fetch(scanned, compiler)
        return scanned.key, entry and _result(scanned.key, entry, scanned.inputs)

    def run(self, job: Job, entries: Collection[str]) -> Outcome:
        """An object is stored only if its inputs stood still from before the scan until after the compile."""
        steady_since = self._machine.snapshot.steady_since
        for _ in range(_ATTEMPTS):
            with self._attempt(job) as (compiler, scratch):
                scanned = self.scout.take(job) or self._machine.scan(job, compiler, scratch)
                key, inputs, started, shareable = scanned
                if not steady_since(inputs.states, started):
                    continue
                with self._alone(key):
                    entry, diagnostics = self._fetch(scanned, compiler), ""
                    compiled = entry is None
                    if compiled:
                        made = self._cluster.compile(job, scanned) if self._cluster and shareable else None
                        code, diagnostics = made or self._machine.compile(job, compiler, scratch)
                        if not steady_since([*inputs.states, *compiler.programs], started):
                            continue
                        entry = {"code": code, "kernels": compiler.check(code)}
                    check_entries(entries, entry["kernels"])
                    if compiled:
                        self._store.put(key, entry)
                    if self._cache and shareable:
                        self._cache.offer(key)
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
        except (Cancelled, WriteError, NoWorkers):
            raise
        except KbakeError as error:
            steps = compiler.steps(job, tempfile.gettempdir())
            raise JobFailed(
                with_advice(str(error), steps[0].argv), shell_line(self._machine.folder(job), steps)
            ) from None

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

    def _scan_ahead(self, jobs: Sequence[Job]) -> Sequence[Scanned | None]:
        machine = self._machine
        try:
            with self._attempt(jobs[0]) as (compiler, scratch):
                if jobs[1:]:
                    found = machine.scan_together(jobs, compiler, scratch)
                else:
                    found = [machine.scan(jobs[0], compiler, scratch)]
        except KbakeError:
            return [None] * len(jobs)  # the one to blame fails again in its turn
        for scanned in found:
            if self._cache and scanned and scanned.shareable and not self._store.has(scanned.key):
                self._cache.ask(scanned.key, compiler.check)
        return found

    def _fetch(self, scanned: Scanned, compiler: Compiler) -> Any:
        entry = self._store.get(scanned.key)
        if entry is None and self._cache and scanned.shareable:
            return self._cache.get(scanned.key, compiler.check)
        return entry


def check_entries(entries: Collection[str], kernels: Collection[str]) -> None:
    for entry in entries:
        if entry not in kernels:
            mangled = any(name.startswith("_Z") and entry in name for name in kernels)
            remedy = 'declare the kernel extern "C"' if mangled else suggest(entry, kernels)
            raise KbakeError(f"the object has no entry point {brief(entry)}; {remedy}")


def _result(key: str, entry: Any, inputs: Inputs) -> Result:
    return Result(key, sha256(entry["code"]), len(entry["code"]), entry["kernels"], inputs)
