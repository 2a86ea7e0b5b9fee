"""Takes one job to its result: scan, look in the store, else compile, check and publish."""

import shlex
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple, Protocol

from kbake.backends.compiler import Compiled, Compiler, Ending, JobContext, Product, Step, StepFailed
from kbake.backends.toolbox import Toolbox
from kbake.execute.entry_points import find_symbol
from kbake.execute.generators import Generators, printing_step
from kbake.execute.local_runner import LocalRunner, Scanned
from kbake.execute.processes import Cancelled, NoWorkers
from kbake.execute.result import JobInputs, JobResult
from kbake.execute.scan_ahead import ScanAhead
from kbake.execute.shared_scans import SharedScans
from kbake.model.digest import sha256
from kbake.model.errors import KbakeError
from kbake.model.job import Job
from kbake.model.object_info import ObjectInfo
from kbake.store.atomic import WriteError
from kbake.store.hashes import InputChanged
from kbake.store.results import Store
from kbake.store.snapshot import Inputs, Snapshot

_ATTEMPTS = 4

Inspect = Callable[[Product], ObjectInfo]


class Cache(Protocol):
    """Results that other trees have made. `inspect` raises for an object that must not be used."""

    def ask(self, key: str, inspect: Inspect) -> None: ...

    def get(self, key: str, inspect: Inspect) -> Product | None: ...

    def offer(self, key: str) -> None: ...


class Workers(Protocol):
    """Other machines that compile."""

    def compile(self, job: Job, scanned: Scanned, snapshot: Snapshot) -> Compiled | None:
        """The compiled job. It is None if the job has to be compiled here."""


class JobFailed(KbakeError):
    def __init__(self, message: str, command: str, inputs: JobInputs | None = None) -> None:
        super().__init__(message)
        self.command = command
        self.inputs = inputs
        """The files with which it would fail again; None if they are not known, or the cause may pass."""


class Execution(NamedTuple):
    result: JobResult
    product: Product
    compiled: bool
    """It is False where a store or the cache had the object."""
    diagnostics: str = ""


class Executor:
    def __init__(
        self,
        runner: LocalRunner,
        generators: Generators,
        toolbox: Toolbox,
        store: Store,
        cache: Cache | None,
        scans: SharedScans | None,
        workers: Workers | None,
    ) -> None:
        self._runner = runner
        self._generators = generators
        self._toolbox = toolbox
        self._store = store
        self._cache = cache
        self._scans = scans
        self._workers = workers
        self.scan_ahead = ScanAhead(self._scan_early)
        self._infos: dict[object, ObjectInfo] = {}
        """Each distinct description of an object once, since many objects have the same."""
        self._busy: set[str] = set()
        self._busy_changed = threading.Condition()

    def expect(self, jobs: Sequence[Job]) -> None:
        """Is told of the jobs that are about to run."""
        self.scan_ahead.expect(jobs)
        if self._scans:
            self._scans.expect((job, self._toolbox.compiler(job.language, job.arch)) for job in jobs)

    def look_up(self, job: Job, entries: Collection[str]) -> JobResult | None:
        """The job's result, if nothing has to be compiled for it."""
        try:
            with self._attempt(job) as (ready, compiler, context):
                scanned = self._scan(job, ready, compiler, context)
                product = self._fetch(scanned, compiler)
                return product and self._tracked(
                    job, _checked_result(ready, context, scanned, product, compiler, entries)
                )
        except JobFailed:
            return None

    def run(self, job: Job, entries: Collection[str]) -> Execution:
        """An object is stored only if its inputs stood still from before the scan until after the compile."""
        snapshot = self._runner.snapshot
        for _ in range(_ATTEMPTS):
            scans: list[Scanned] = []
            with self._attempt(job, scans) as (ready, compiler, context):
                scans.append(scanned := self._scan(job, ready, compiler, context))
                is_steady = partial(snapshot.steady_since, moment_ns=scanned.started_ns)
                with self._key_lock(scanned.key):
                    product, diagnostics = self._fetch(scanned, compiler), ""
                    if product is None and scanned.symbols is not None:
                        continue  # it was there a moment ago, and only a real scan can vouch for a compile
                    compiled = product is None
                    if product is None:
                        tools = Inputs({path: snapshot.state(path) for path in compiler.programs})
                        product, diagnostics = self._compile(ready, compiler, context, scanned)
                        if not is_steady(tools):
                            continue
                    if not is_steady(scanned.inputs.files):
                        continue
                    result = _checked_result(ready, context, scanned, product, compiler, entries)
                    if compiled:
                        self._store.put(scanned.key, product)
                    if self._cache and scanned.scan.cacheable:
                        self._cache.offer(scanned.key)
                    if self._scans:
                        self._scans.note(ready, compiler, context, scanned, result, product)
                    diagnostics = self._generators.with_own_words(job, diagnostics)
                    return Execution(self._tracked(job, result), product, compiled, diagnostics)
        raise InputChanged(f"a file that {job.path(job.sources[0])} reads")

    def compile_plainly(self, job: Job) -> bytes:
        """The object of the job's own commands, run here with no shortcut, and neither looked up nor stored."""
        with self._attempt(job, afresh=True) as (ready, compiler, context):
            return self._runner.compile(ready, compiler, context._replace(ask=context.run), None).product.code

    def _scan(self, job: Job, ready: Job, compiler: Compiler, context: JobContext) -> Scanned:
        """A key from the shared cache will do if its object is to be had."""
        found = self.scan_ahead.take(job) or (self._scans and self._scans.recall(ready, compiler, context))
        if found and (found.symbols is None or self._fetch(found, compiler)):
            return found
        return self._runner.scan(ready, compiler, context)

    def _tracked(self, job: Job, result: JobResult) -> JobResult:
        info = self._infos.setdefault(result.info.identity, result.info)
        return result._replace(info=info, inputs=self._generators.tracked(job, result.inputs))

    def _compile(self, job: Job, compiler: Compiler, context: JobContext, scanned: Scanned) -> Compiled:
        workers = self._workers if scanned.scan.cacheable and compiler.is_worth_a_worker else None
        made = workers.compile(job, scanned, self._runner.snapshot) if workers else None
        return made or self._runner.compile(job, compiler, context, scanned.scan)

    @contextmanager
    def _attempt(
        self, job: Job, scans: Sequence[Scanned] = (), *, afresh: bool = False
    ) -> Iterator[tuple[Job, Compiler, JobContext]]:
        """Gives the job as its compiler is to see it: with the file that its generator has printed.

        If the block fails, `scans` has the job's scan, provided that it got so far.
        """
        compiler = self._toolbox.compiler(job.language, job.arch)
        try:
            ready = self._generators.with_source(job, afresh=afresh)
            with self._runner.context(ready, compiler) as context:
                yield ready, compiler, context
        except (Cancelled, WriteError, NoWorkers):
            raise
        except KbakeError as error:
            message = "\n".join([self._generators.with_bare_names(str(error)), *compiler.advice(job, str(error))])
            is_repeatable = scans and (not isinstance(error, StepFailed) or error.ending is Ending.EXITED)
            inputs = self._steady_inputs(job, scans[0]) if is_repeatable else None
            raise JobFailed(
                message, _shell_line(self._runner.folder(job), _steps_to_repeat(job, compiler)), inputs
            ) from None

    def _steady_inputs(self, job: Job, scanned: Scanned) -> JobInputs | None:
        with suppress(InputChanged):
            if self._runner.snapshot.steady_since(scanned.inputs.files, scanned.started_ns):
                return self._generators.tracked(job, scanned.inputs)
        return None

    @contextmanager
    def _key_lock(self, key: str) -> Iterator[None]:
        """Of two jobs that come to the same key, one compiles, at any job count."""
        with self._busy_changed:
            self._busy_changed.wait_for(lambda: key not in self._busy)
            self._busy.add(key)
        try:
            yield
        finally:
            with self._busy_changed:
                self._busy.remove(key)
                self._busy_changed.notify_all()

    def _scan_early(self, jobs: Sequence[Job]) -> Sequence[Scanned | None]:
        try:
            with self._attempt(jobs[0]) as (_, compiler, context):
                ready = list(map(self._generators.with_source, jobs))
                found = [self._scans.recall(job, compiler, context) if self._scans else None for job in ready]
                if left := [job for job, scanned in zip(ready, found, strict=True) if not scanned]:
                    scans = iter(self._runner.scan_together(left, compiler, context))
                    found = [scanned or next(scans) for scanned in found]
        except KbakeError:
            return [None] * len(jobs)  # the one to blame fails again in its turn
        for scanned in found:
            if self._cache and scanned and scanned.scan.cacheable and not self._store.has(scanned.key):
                self._cache.ask(scanned.key, compiler.inspect)
        return found

    def _fetch(self, scanned: Scanned, compiler: Compiler) -> Product | None:
        product = self._store.get(scanned.key, Product)
        if product is None and self._cache and scanned.scan.cacheable:
            return self._cache.get(scanned.key, compiler.inspect)
        return product


def _checked_result(
    job: Job, context: JobContext, scanned: Scanned, product: Product, compiler: Compiler, entries: Collection[str]
) -> JobResult:
    info, code = compiler.inspect(product), product.code
    ask_compiler = partial(compiler.symbol_of, symbols=info.entries, job=job, context=context)
    written, known = dict.fromkeys(entry for entry in entries if entry not in info.entries), scanned.symbols or {}
    symbols = tuple([(entry, known.get(entry) or find_symbol(entry, info.entries, ask_compiler)) for entry in written])
    return JobResult(scanned.key, sha256(code), len(code), info, scanned.inputs, bool(product.side_files), symbols)


def _steps_to_repeat(job: Job, compiler: Compiler) -> list[Step]:
    """They write to the folder for temporary files."""
    prefix = f"{tempfile.gettempdir()}/"
    if job.generator:
        job = job._replace(sources=(*job.sources[:-1], prefix + job.sources[-1]))
    return [*printing_step(job), *compiler.steps(job, prefix)]


def _shell_line(folder: str, steps: Sequence[Step]) -> str:
    """The steps as one line to paste."""
    commands = [
        ("" if step.stdin is None else f"printf %s {shlex.quote(step.stdin)} | ") + shlex.join(step.argv)
        for step in steps
    ]
    return f"(cd {shlex.quote(folder)} && {' && '.join(commands)})"
