"""Hands compiles to the workers of a Dask cluster.

The driver picks each job's worker itself, because it knows who is accepted and who has which files.
"""

import os
from collections.abc import Callable, Iterable

from kbake.backends.compiler import MAX_INPUT_BYTES, external_folders
from kbake.backends.toolbox import Toolbox
from kbake.execute.machine import Scanned
from kbake.execute.processes import StepFailed
from kbake.model.job import Job
from kbake.remote.scheduler import Link
from kbake.remote.worker import Reply, Terms
from kbake.remote.worker_pool import Lost, Member, Roster
from kbake.store.record import unseal
from kbake.store.snapshot import Snapshot

_MOST_WORKERS_LOST = 3


class Cluster:
    def __init__(
        self, link: Link, terms: Terms, snapshot: Snapshot, toolbox: Toolbox, warn: Callable[[str], None]
    ) -> None:
        self._link = link
        self._terms = terms
        self._snapshot = snapshot
        self._toolbox = toolbox
        self._warn: Callable[[str], None] = lambda words: warn(f"{link.label}: {words}")
        self._roster = Roster(link, terms, self._warn)
        self._closed = False

    def await_threads(self, say: Callable[[str], None]) -> int:
        return self._roster.await_threads(say)

    def expect(self, jobs: Iterable[Job]) -> None:
        """Names the compilers that workers must have. Call it before the first compile."""
        for language, arch in {(job.language, job.arch) for job in jobs}:
            self._terms.facts[language, arch] = self._toolbox.compiler(language, arch).facts

    def compile(self, job: Job, scanned: Scanned) -> tuple[bytes, str] | None:
        """The object and the compiler's words; None if the job has to be compiled here."""
        if self._closed or (job.language, job.arch) not in self._terms.facts:
            return None
        # Jobs that are alike in these find the same files, so a worker's view is checked once for them all.
        flags = tuple(option for option in job.options if not option.startswith("-D"))
        view = (id(scanned.inputs), job.language, job.arch, job.includes, flags)
        losses = 0
        while member := self._roster.reserve(view):
            try:
                reply = self._compile_on(member, job, scanned, view)
            except Lost:
                if (losses := losses + (not member.refused)) == _MOST_WORKERS_LOST:
                    raise StepFailed(f"{losses} workers died while they ran it; it may need more memory") from None
                continue
            finally:
                self._roster.release(member)
            if reply.failure:
                first, _, rest = reply.failure.partition("\n")
                raise StepFailed(f"{first} (on worker {member.name})\n{rest}".strip())
            if reply.mismatch:
                if not member.unfit:
                    source = os.path.normpath(job.path(job.sources[-1]))
                    self._warn(f"worker {member.name} is refused for jobs such as {source}: {reply.mismatch}")
                member.unfit.add(view)
            elif made := unseal(scanned.key, reply.sealed):
                return made[0], made[1]
            else:
                self._roster.refuse(member, "it sent a damaged object")
        return None

    def cancel(self) -> None:
        self._roster.stop()

    def close(self) -> None:
        self._closed = True
        self._roster.stop()
        self._link.close()

    def _compile_on(self, member: Member, job: Job, scanned: Scanned, view: object) -> Reply:
        files = None
        if view not in member.fit or scanned.inputs.volatile:
            files = {path: state for path, state in scanned.inputs.states.items() if state}
            self._send(member, job, files)
        reply: Reply = self._roster.call(member, "compile_job", job, scanned.key, files)
        if not reply.mismatch:
            member.fit.add(view)
        return reply

    def _send(self, member: Member, job: Job, files: dict[str, str]) -> None:
        """Sends what the worker lacks. The toolchain's and the system's headers must be there already."""
        folders = tuple(os.path.join(each, "") for each in (job.folder, *external_folders(job)))
        with member.sending:
            paths = {
                path: state
                for path, state in files.items()
                if path not in member.paths and (path[0] != "/" or path.startswith(folders))
            }
            lacking = {state: path for path, state in paths.items() if state not in member.contents}
            if paths:
                contents = [self._snapshot.read(path, MAX_INPUT_BYTES) for path in lacking.values()]
                self._roster.call(member, "receive", contents, paths)
                member.paths.update(paths)
                member.contents.update(lacking)
