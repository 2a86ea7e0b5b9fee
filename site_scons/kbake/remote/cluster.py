"""Hands compiles to the workers of a Dask cluster.

The driver picks each job's worker itself, because it knows who is accepted and who has which files.
"""

import os
from collections.abc import Callable, Mapping
from typing import cast

from kbake.backends.compiler import MAX_INPUT_BYTES, Compiled, Ending, StepFailed
from kbake.backends.portable import external_folders
from kbake.execute.local_runner import Scanned
from kbake.model.job import Job
from kbake.model.record import decode
from kbake.remote.scheduler import Scheduler
from kbake.remote.worker import Reply, Requirements
from kbake.remote.worker_pool import Worker, WorkerLost, WorkerPool
from kbake.store.record import unseal
from kbake.store.snapshot import Snapshot

_MOST_WORKERS_LOST = 3


class Cluster:
    def __init__(self, scheduler: Scheduler, requirements: Requirements, warn: Callable[[str], None]) -> None:
        self._scheduler = scheduler
        self._warn: Callable[[str], None] = lambda words: warn(f"{scheduler.label}: {words}")
        self._pool = WorkerPool(scheduler, requirements, self._warn)

    def await_threads(self, say: Callable[[str], None]) -> int:
        return self._pool.await_threads(say)

    def compile(self, job: Job, scanned: Scanned, snapshot: Snapshot) -> Compiled | None:
        """The compiled job. It is None if the job has to be compiled here."""
        # Jobs that are alike in these find the same files, so a worker is checked once for them all.
        flags = tuple(option for option in job.options if not option.startswith("-D"))
        job_kind = (id(scanned.inputs), job.language, job.arch, job.includes, flags)
        losses = 0
        while worker := self._pool.reserve(job_kind):
            try:
                reply = self._compile_on(worker, job, scanned, snapshot, job_kind)
            except WorkerLost:
                if (losses := losses + (not worker.refused)) == _MOST_WORKERS_LOST:
                    raise StepFailed(
                        f"{losses} workers died while they ran it; it may need more memory", Ending.KILLED
                    ) from None
                continue
            finally:
                self._pool.release(worker)
            if reply.failure:
                first, _, rest = reply.failure.partition("\n")
                raise StepFailed(f"{first} (on worker {worker.name})\n{rest}".strip(), reply.ending)
            if reply.mismatch:
                if not worker.unfit:
                    source = os.path.normpath(job.path(job.sources[-1]))
                    self._warn(f"worker {worker.name} is refused for jobs such as {source}: {reply.mismatch}")
                worker.unfit.add(job_kind)
            elif made := unseal(scanned.key, reply.sealed):
                return decode(Compiled, made)
            else:
                self._pool.refuse(worker, "it sent a damaged object")
        return None

    def close(self) -> None:
        self._pool.stop()
        self._scheduler.close()

    def _compile_on(self, worker: Worker, job: Job, scanned: Scanned, snapshot: Snapshot, job_kind: object) -> Reply:
        files = None
        # A worker has copies where the driver has links, and `#pragma once` can tell them apart in any job.
        if job_kind not in worker.fit or scanned.inputs.volatile or scanned.inputs.files.same_files:
            files = scanned.files()
            self._send(worker, job, files, snapshot)
        reply = cast(Reply, self._pool.call(worker, "compile_job", job, scanned.key, files))
        if not reply.mismatch:
            worker.fit.add(job_kind)
        return reply

    def _send(self, worker: Worker, job: Job, files: Mapping[str, str], snapshot: Snapshot) -> None:
        """Sends what the worker lacks. The toolchain's and the system's headers must be there already."""
        folders = tuple(os.path.join(each, "") for each in (job.folder, *external_folders(job)))
        with worker.sending:
            paths = {
                path: state
                for path, state in files.items()
                if path not in worker.paths and (path[0] != "/" or path.startswith(folders))
            }
            lacking = {state: path for path, state in paths.items() if state not in worker.contents}
            if paths:
                contents = [snapshot.read(path, MAX_INPUT_BYTES) for path in lacking.values()]
                self._pool.call(worker, "receive", contents, paths)
                worker.paths.update(paths)
                worker.contents.update(lacking)
