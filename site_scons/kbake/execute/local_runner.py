"""Scans and compiles on this machine, whether it drives the build or works for another."""

import errno
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import NamedTuple

from kbake.backends.compiler import Compiled, Compiler, JobContext, Scan
from kbake.backends.portable import external_folders, portable_path
from kbake.execute.private_folder import make_private_folder, side_files
from kbake.execute.processes import Cancelled, Processes
from kbake.execute.result import JobInputs
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.model.files import Search
from kbake.model.job import Job
from kbake.store.atomic import WriteError
from kbake.store.hashes import InputChanged
from kbake.store.snapshot import OF_FOLDERS, Snapshot

KEY_VERSION = 2
_NO_ROOM = re.compile("|".join(map(os.strerror, (errno.ENOSPC, errno.EDQUOT))), re.IGNORECASE)
_LEAST_ROOM = 64 << 10


class Scanned(NamedTuple):
    key: str
    scan: Scan
    inputs: JobInputs
    started_ns: int
    symbols: Mapping[str, str] | None = None
    """The symbols of the job's entries, if the shared cache has told the key and no scan has run."""

    def files(self) -> dict[str, str]:
        """The hash of each file that another machine needs for the job."""
        of_this_machine = set(self.scan.of_this_machine)
        return {
            path: state
            for path, state in self.inputs.files.states.items()
            if state and not path.endswith(OF_FOLDERS) and path not in of_this_machine
        }


class LocalRunner:
    def __init__(self, snapshot: Snapshot, processes: Processes, scratch: str) -> None:
        self.snapshot = snapshot
        self._processes = processes
        self._scratch = scratch
        self._inputs: dict[tuple[object, ...], JobInputs] = {}

    def folder(self, job: Job) -> str:
        return os.path.join(self.snapshot.root, job.folder)

    @contextmanager
    def context(self, job: Job, compiler: Compiler) -> Iterator[JobContext]:
        """A place to scan and compile the job in. A failure there that comes from a full disk is reported as that."""
        folder, scratch = self.folder(job), ""
        try:
            scratch = self._make_scratch(job)
            written = compiler.side_files(job)
            cwd = make_private_folder(folder, scratch, written) if written else folder
            prefix, outputs = ("", cwd) if written else (f"{scratch}/", scratch)
            files = _JobFiles(self.snapshot, job.folder)
            run, ask = (
                partial(each, folder=cwd, scratch=scratch) for each in (self._processes.run, self._processes.ask)
            )
            yield JobContext(files, folder, scratch, prefix, outputs, run, ask)
        except OSError as error:
            raise WriteError(self._scratch, error) from None
        except (Cancelled, WriteError):
            raise
        except KbakeError as error:
            self._refuse_full_disk(str(error), scratch)
            raise
        finally:
            if scratch:
                _remove(scratch)

    def scan(self, job: Job, compiler: Compiler, context: JobContext) -> Scanned:
        started = time.time_ns()
        return self._with_key(job, compiler, compiler.scan(job, context), started)

    def scan_together(self, jobs: Sequence[Job], compiler: Compiler, context: JobContext) -> list[Scanned | None]:
        if not jobs[1:]:
            return [self.scan(jobs[0], compiler, context)]
        started = time.time_ns()
        scans = zip(jobs, compiler.scan_together(jobs, context), strict=True)
        return [scan and self._with_key(job, compiler, scan, started) for job, scan in scans]

    def compile(self, job: Job, compiler: Compiler, context: JobContext, scan: Scan | None) -> Compiled:
        """The object is not yet checked. Without `scan`, the job's plain commands make it."""
        product, diagnostics = compiler.compile(job, context, scan)
        if not context.prefix:
            product = product._replace(side_files=side_files(context.output_folder))
        return Compiled(product, diagnostics)

    def _make_scratch(self, job: Job) -> str:
        """Its name is the same in every build, because some options put it into the object."""
        name = digest(job)[:16]
        for number in count():
            try:
                os.mkdir(path := f"{self._scratch}/{name}-{number}")
                break
            except FileExistsError:
                continue
        return path

    def _refuse_full_disk(self, message: str, scratch: str) -> None:
        """A compiler that finds no room may say anything, or nothing."""
        try:
            if _NO_ROOM.search(message):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            with open(f"{scratch}/room", "wb") as file:
                file.write(os.urandom(_LEAST_ROOM))
        except OSError as error:
            raise WriteError(self._scratch, error) from None

    def _with_key(self, job: Job, compiler: Compiler, scan: Scan, started: int) -> Scanned:
        inputs = self._inputs_of(job, scan)
        if not scan.cacheable:
            content: object = os.urandom(16)
        elif scan.text_suffices:
            content, job = None, job._replace(defines=(), includes=())
        else:
            content = inputs.sources
        key = digest(KEY_VERSION, compiler.identity.facts, compiler.recipe(job), scan.text, content)
        return Scanned(key, scan, inputs, started)

    def _inputs_of(self, job: Job, scan: Scan) -> JobInputs:
        folders = external_folders(job)
        volatile = scan.volatile or not scan.cacheable
        if (key := (job.folder, scan.read, scan.probed, scan.searches, volatile, *folders)) not in self._inputs:
            searches = [_in_project(job.folder, search) for search in scan.searches]
            files = self.snapshot.inputs(map(job.path, scan.read + scan.probed), searches)
            sources = []
            for path in scan.read:
                if (state := files.states[job.path(path)]) is None:
                    raise InputChanged(job.path(path))
                sources.append((portable_path(path, folders), state))
            self._inputs.setdefault(key, JobInputs(files, tuple(sources), volatile))
        return self._inputs[key]


def _remove(folder: str) -> None:
    """Most hold three files, for which `rmtree` would take twice as long."""
    try:
        for name in os.listdir(folder):
            os.unlink(f"{folder}/{name}")
        os.rmdir(folder)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)


class _JobFiles:
    """A snapshot, as the compiler sees it from a job's folder."""

    def __init__(self, snapshot: Snapshot, folder: str) -> None:
        self._snapshot = snapshot
        self._folder = os.path.join(folder, "")

    def state(self, path: str) -> str | None:
        return self._snapshot.state(path if path.startswith("/") else self._folder + path)

    def is_file(self, path: str) -> bool:
        return bool(path) and not path.endswith(OF_FOLDERS) and self.state(path) is not None

    def read(self, path: str, limit: int) -> bytes:
        return self._snapshot.read(os.path.join(self._folder, path), limit)

    def names(self, folder: str) -> list[str]:
        return self._snapshot.names(os.path.join(self._folder, folder))

    def identity(self, path: str) -> object:
        return self._snapshot.identity(os.path.join(self._folder, path))

    def find(self, search: Search) -> list[str]:
        return [path.removeprefix(self._folder) for path in self._snapshot.find(_in_project(self._folder, search))]


def _in_project(folder: str, search: Search) -> Search:
    return Search(tuple([os.path.join(folder, each) for each in search.folders]), search.names)
