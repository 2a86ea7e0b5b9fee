"""Gives a job the key that a scan would, from what the same job read in another build. So a hit starts no compiler."""

import os
import time
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from kbake.backends.compiler import Compiler, JobContext, Product, Scan
from kbake.execute.local_runner import Scanned
from kbake.execute.once import Once
from kbake.execute.result import JobResult
from kbake.execute.shared_answers import SharedAnswers
from kbake.model.digest import digest
from kbake.model.job import Job


class _Answer(NamedTuple):
    key: bytes
    symbols: tuple[tuple[str, str], ...]


class SharedScans:
    """Its methods take a job with the file that its generator has printed, except for `expect`."""

    def __init__(self, answers: SharedAnswers) -> None:
        self._answers = answers
        self._programs = Once[str]()

    def expect(self, jobs: Iterable[tuple[Job, Compiler]]) -> None:
        for kind, compiler in {_kind(job): compiler for job, compiler in jobs if compiler.scan_is_costly}.items():
            self._answers.expect(self._answers.places.digest(kind, compiler.identity.facts))

    def recall(self, job: Job, compiler: Compiler, context: JobContext) -> Scanned | None:
        if not compiler.scan_is_costly:
            return None
        by_python = bool(compiler.identity.python)
        if not (found := self._answers.get(*self._question(job, compiler, context), _Answer, by_python=by_python)):
            return None
        (key, symbols), inputs = found
        return Scanned(key.hex(), Scan(()), inputs, time.time_ns(), dict(symbols))

    def note(
        self, job: Job, compiler: Compiler, context: JobContext, scanned: Scanned, result: JobResult, product: Product
    ) -> None:
        """Notes a job whose files have stood still."""
        if compiler.scan_is_costly and not scanned.inputs.volatile and scanned.symbols != dict(result.symbols):
            places = self._answers.places
            fixed = places.named_in(product.code, *product.side_files.values())
            fixed.update(places.folders if scanned.scan.holds_paths else ())
            answer = _Answer(bytes.fromhex(scanned.key), result.symbols)
            self._answers.put(*self._question(job, compiler, context), answer, scanned.inputs, fixed)

    def _question(self, job: Job, compiler: Compiler, context: JobContext) -> tuple[str, str]:
        """The job's group, and a hash of all but its files that decides its key."""
        places = self._answers.places
        programs = self._programs.get(compiler, partial(places.digest, compiler.programs))
        command = places.digest(compiler.steps(job, ""), compiler.own_search_path(job, context))
        question = digest(programs, command, compiler.recipe(job))[:32]
        return places.digest(_kind(job), compiler.identity.facts), question


def _kind(job: Job) -> tuple[object, ...]:
    """What the jobs that are likely to read the same files have in common."""
    return (job.arch, job.folder, job.language, *map(os.path.basename, job.sources))
