"""Scans and compiles on this machine, whether it drives the build or works for another."""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from kbake.backends.compiler import OBJECT, Compiler, Scan, external_folders, portable_path
from kbake.execute.processes import Processes, StepFailed
from kbake.execute.result import Inputs
from kbake.model.digest import digest
from kbake.model.job import Job
from kbake.store.snapshot import InputChanged, Snapshot, Watch

KEY_VERSION = 1
MAX_OBJECT_BYTES = 256 << 20


class Scanned(NamedTuple):
    key: str
    inputs: Inputs
    started_ns: int
    shareable: bool
    """Whether the inputs are all known, so that the key means the same elsewhere."""


class Machine:
    def __init__(self, snapshot: Snapshot, processes: Processes) -> None:
        self.snapshot = snapshot
        self._processes = processes
        self._inputs: dict[tuple[object, ...], Inputs] = {}

    def folder(self, job: Job) -> str:
        return os.path.join(self.snapshot.root, job.folder)

    def scan(self, job: Job, compiler: Compiler, scratch: str) -> Scanned:
        folder, started = self.folder(job), time.time_ns()
        try:
            scan = compiler.scan(
                job, Watch(self.snapshot), scratch, lambda step: self._processes.run(step, folder, scratch)
            )
        except FileNotFoundError:
            raise StepFailed("the preprocessor reported success but wrote nothing") from None
        return self._scanned(job, compiler, scan, started)

    def scan_together(self, jobs: Sequence[Job], compiler: Compiler, scratch: str) -> list[Scanned | None]:
        folder, started = self.folder(jobs[0]), time.time_ns()
        scans = compiler.scan_together(
            jobs, Watch(self.snapshot), scratch, lambda step: self._processes.run(step, folder, scratch)
        )
        return [scan and self._scanned(job, compiler, scan, started) for job, scan in zip(jobs, scans, strict=True)]

    def compile(self, job: Job, compiler: Compiler, scratch: str) -> tuple[bytes, str]:
        """The object, not yet checked, and what the compiler said."""
        outputs = [self._processes.run(step, self.folder(job), scratch) for step in compiler.steps(job, scratch)]
        try:
            with open(f"{scratch}/{OBJECT}", "rb") as file:
                if (size := os.fstat(file.fileno()).st_size) > MAX_OBJECT_BYTES:
                    raise StepFailed(f"the object has {size:,} bytes, over the limit of {MAX_OBJECT_BYTES:,}")
                return file.read(), "".join(output.stderr for output in outputs).strip()
        except FileNotFoundError:
            raise StepFailed("the toolchain reported success but wrote no object") from None

    def _scanned(self, job: Job, compiler: Compiler, scan: Scan, started: int) -> Scanned:
        inputs = self._inputs_of(job, scan)
        if not scan.cacheable:
            content: object = os.urandom(16)
        elif scan.text is None:
            content = inputs.sources
        else:
            content = (scan.text, [inputs.states[job.path(path)] for path in scan.verbatim])
            job = job._replace(defines=(), includes=())
        return Scanned(
            digest(KEY_VERSION, compiler.facts, compiler.recipe(job), content), inputs, started, scan.cacheable
        )

    def _inputs_of(self, job: Job, scan: Scan) -> Inputs:
        folders = external_folders(job)
        volatile = scan.volatile or not scan.cacheable
        if (key := (job.folder, scan.read, scan.missed, volatile, *folders)) not in self._inputs:
            states = {path: self.snapshot.state(path) for path in map(job.path, scan.read + scan.missed)}
            sources = []
            for path in scan.read:
                if (state := states[job.path(path)]) is None:
                    raise InputChanged(job.path(path))
                sources.append((portable_path(path, folders), state))
            self._inputs.setdefault(key, Inputs(states, tuple(sources), volatile))
        return self._inputs[key]
