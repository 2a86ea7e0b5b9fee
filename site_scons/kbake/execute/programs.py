"""Runs a user's program on a stand-in GPU, and remembers what it has noted for as long as its inputs stay the same."""

import json
import os
import re
import shlex
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import zstandard

from kbake.backends.compiler import Ending, Printed, Step, StepFailed
from kbake.backends.environment import Environment
from kbake.execute.generator_files import GeneratorFiles
from kbake.execute.processes import Processes
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.model.job import Generator, Gpu
from kbake.model.record import to_json
from kbake.store.results import Store
from kbake.store.snapshot import Inputs, RecordingFiles, Snapshot
from kbake.worker.observations import observing_variables, read_log
from kbake.worker.program import UNANSWERED, VARIABLE, Setup
from kbake.worker.starting import startup_variables

LAST_WORDS = "last words"
"""The kind of note that holds the end of what a program printed, if it noted nothing else."""
_ATTEMPTS = 3
_LAST_LINES = 20
# Python would otherwise write among the inputs, and take another path through a set each time.
_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1", "LC_ALL": "C.UTF-8"}

Notes = Mapping[str, Sequence[object]]
"""The distinct records of each kind, as plain data, in an order that does not depend on the processes' timing."""


class ProgramRun(NamedTuple):
    folder: str
    """Where the command runs, relative to the project."""
    command: tuple[str, ...]
    python: str
    """What `python` and `python3` stand for."""
    processor: str
    gpu: Gpu
    startup: str
    """The provider's function that each Python process of the program calls first, as `module=function`."""
    request: str = ""
    variables: Mapping[str, str] = {}
    """What it gets beside the compilers' environment."""

    def __str__(self) -> str:
        return f"`{shlex.join(self.command)}` on {self.processor} with {self.gpu.num_cu} CUs"


class _Kept(NamedTuple):
    """An entry of the store."""

    packed_notes: bytes
    observed: Inputs


class Programs:
    def __init__(
        self,
        snapshot: Snapshot,
        store: Store,
        environment: Environment,
        processes: Callable[[], Processes],
        scratch: Callable[[], str],
        announce: Callable[[str], None],
    ) -> None:
        self._snapshot = snapshot
        self._store = store
        self._environment = environment
        self._processes = processes
        self._scratch = scratch
        self._announce = announce
        self._files = GeneratorFiles(snapshot, environment.variables)

    def notes(self, run: ProgramRun, identity: object, files: RecordingFiles) -> Notes:
        """`identity` stands for the tools that decide the notes. `files` is told of all that the program depends on."""
        first, *rest = run.command
        command = Generator((run.python if first in ("python", "python3") else first, *rest), ())
        named = self._files.of(run.folder, command)
        key = digest(
            "program", run, identity, self._snapshot.root, self._environment.keyed_for_generators, named.fingerprint
        )
        if not (kept := self._store.get(key, _Kept)) or self._snapshot.first_change(kept.observed):
            self._announce(f"running {run}")
            self._store.put(key, kept := self._run_steadily(run, command.command))
        files.add(named.files)
        files.add(kept.observed)
        notes: dict[str, list[object]] = defaultdict(list)
        for kind, record in map(json.loads, zstandard.decompress(kept.packed_notes).splitlines()):
            notes[kind].append(record)
        return notes

    def _run_steadily(self, run: ProgramRun, command: Sequence[str]) -> _Kept:
        """The notes count only if the files stood still while the program ran."""
        for _ in range(_ATTEMPTS):
            with tempfile.TemporaryDirectory(dir=self._scratch(), ignore_cleanup_errors=True) as scratch:
                started, notes = time.time_ns(), Path(scratch, ".notes")
                notes.touch()
                self._run(run, command, os.path.abspath(scratch), notes)
                observed = self._files.observed(read_log(f"{scratch}/.observed"))
                if self._snapshot.steady_since(observed, started):
                    return _Kept(zstandard.compress(b"\n".join(sorted(set(notes.read_bytes().splitlines())))), observed)
        raise KbakeError(f"the files that {run} reads keep changing; build again when they are at rest")

    def _run(self, run: ProgramRun, command: Sequence[str], scratch: str, notes: Path) -> None:
        Path(scratch, ".setup").write_text(to_json(Setup(run.processor, run.gpu, str(notes.absolute()), run.request)))
        variables = {**self._environment.variables, **_VARIABLES, **run.variables, VARIABLE: f"{scratch}/.setup"}
        variables["PATH"] = os.pathsep.join([os.path.dirname(run.python), variables.get("PATH", os.defpath)])
        variables |= dict.fromkeys(("TRITON_HOME", "TRITON_CACHE_DIR"), scratch)
        variables |= startup_variables(run.startup, variables)
        variables |= observing_variables(f"{scratch}/.observed", variables)
        processes, folder = self._processes(), os.path.join(self._snapshot.root, run.folder)
        try:
            printed = processes.run(Step(command), folder, scratch, processes.conditions._replace(variables=variables))
        except StepFailed as error:
            words = _last_lines(error.printed)
            with suppress(ValueError):
                noted = [json.loads(line) for line in notes.read_bytes().splitlines()]
                words += dict.fromkeys(unanswered(record) for kind, record in noted if kind == UNANSWERED)
            remedy = "; make it do less, or raise timeout=" if error.ending is Ending.TIMED_OUT else ""
            raise KbakeError("\n".join([f"{run} {error.how or error}{remedy}", *words]).strip()) from None
        if not notes.stat().st_size:
            notes.write_text(json.dumps([LAST_WORDS, "\n".join(_last_lines(printed))]))


def _last_lines(printed: Printed) -> list[str]:
    text = (os.fsencode(printed.stderr).strip() or printed.stdout.strip()).decode(errors="replace")
    return re.split("[\r\n]+", text)[-_LAST_LINES:]


def unanswered(question: object) -> str:
    return f"the program asks for {question}, which the stand-in GPU cannot tell"
