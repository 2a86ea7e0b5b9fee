"""Runs a user's program on a stand-in GPU, and remembers what it has noted for as long as its inputs stay the same."""

import glob
import json
import os
import re
import shlex
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from kbake.backends.compiler import Ending, Printed, Step, StepFailed
from kbake.backends.environment import Environment
from kbake.backends.programs import Probe
from kbake.execute.generator_files import GeneratorFiles, matching
from kbake.execute.kept_answers import KeptAnswers, Output
from kbake.execute.processes import Processes
from kbake.model.errors import KbakeError
from kbake.model.job import Generator, Gpu
from kbake.model.record import to_json
from kbake.store.snapshot import RecordingFiles, Snapshot
from kbake.worker.observations import observing_variables, read_log
from kbake.worker.program import VARIABLE, Setup
from kbake.worker.stand_in import OF_THE_MODEL, UNANSWERED
from kbake.worker.starting import startup_variables

LAST_WORDS = "last words"
"""The kind of note that holds the end of what a program printed."""
_ATTEMPTS = 3
_LAST_LINES = 20
# Python would otherwise write among the inputs, and take another path through a set each time.
_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1", "LC_ALL": "C.UTF-8"}
_VARIABLES |= {"TORCHDYNAMO_DISABLE": "1"}  # `torch.compile` would need the GPU, so its functions run as they are

Notes = Mapping[str, Sequence[object]]
"""The distinct records of each kind, as plain data, in an order that does not depend on the processes' timing."""


class ProgramRun(NamedTuple):
    folder: str
    """Where the command runs, relative to the project."""
    command: tuple[str, ...]
    processor: str
    gpu: Gpu
    startup: str
    """The provider's function that each Python process of the program calls first, as `module=function`."""
    request: str = ""
    variables: Mapping[str, str] = {}
    """What it gets beside the compilers' environment."""
    attempt: int = 0
    """Runs that differ only in this are made and remembered apart."""

    def __str__(self) -> str:
        return f"`{shlex.join(self.command)}` on {self.processor} with {self.gpu.num_cu} CUs"


class _Started(NamedTuple):
    run: ProgramRun
    command: Sequence[str]
    python: str
    is_observed: bool


class Programs:
    def __init__(
        self,
        snapshot: Snapshot,
        answers: KeptAnswers,
        environment: Environment,
        named_python: str,
        processes: Callable[[], Processes],
        scratch: Callable[[], str],
        announce: Callable[[str], None],
    ) -> None:
        """`named_python` is what `python` and `python3` stand for: a program, an environment, or empty for this one."""
        self._named_python = named_python
        self._snapshot = snapshot
        self._answers = answers
        self._environment = environment
        self._processes = processes
        self._scratch = scratch
        self._announce = announce
        self._files = GeneratorFiles(snapshot, answers.places, environment.variables)

    def notes(
        self, run: ProgramRun, identity: object, files: RecordingFiles, wrapper: Callable[[], Sequence[str]] = tuple
    ) -> Notes:
        """`identity` stands for the tools that decide the notes, among them the `wrapper`.

        That gives the words to put before the command. `files` is told of all that the program depends on.
        """
        first, *rest = run.command
        python = Probe(files, self._environment.variables).python(self._named_python)
        command = Generator((python if first in ("python", "python3") else first, *rest), ())
        named = self._files.of(run.folder, command)
        environment = self._environment.keyed_for_generators
        key = ("program", run, python, identity, environment, named.fingerprint)
        if not (kept := self._answers.output(key)):
            self._announce(f"running {run}")
            started = _Started(run, [*wrapper(), *command.command], python, named.is_python)
            self._answers.put_output(key, kept := self._run_steadily(started))
        files.add(named.files)
        files.add(kept.observed)
        notes: dict[str, list[object]] = defaultdict(list)
        for kind, record in map(json.loads, kept.text.splitlines()):
            notes[kind].append(record)
        return notes

    def _run_steadily(self, program: _Started) -> Output:
        """The notes count only if the files stood still while the program ran."""
        run = program.run
        for _ in range(_ATTEMPTS):
            with tempfile.TemporaryDirectory(dir=self._scratch(), ignore_cleanup_errors=True) as scratch:
                started, notes = time.time_ns(), Path(scratch, ".notes")
                notes.touch()
                self._run(program, os.path.abspath(scratch), notes)
                observed = self._files.observed(read_log(f"{scratch}/.observed"))
                if not program.is_observed:
                    paths = [*observed.states, *self._unwritten_files(run.folder, started)]
                    observed = self._snapshot.inputs(paths, observed.searches)
                if self._snapshot.steady_since(observed, started):
                    return Output(b"\n".join(sorted(set(notes.read_bytes().splitlines()))), observed)
        raise KbakeError(f"the files that {run} reads keep changing; build again when they are at rest")

    def _unwritten_files(self, folder: str, since_ns: int) -> list[str]:
        """What a program other than Python reads is not seen, so all in its folder counts but what it has written."""
        paths = filter(self._snapshot.state, matching(self._snapshot.names, [glob.escape(folder)]))
        return [path for path in paths if _changed_at(os.path.join(self._snapshot.root, path)) < since_ns]

    def _run(self, program: _Started, scratch: str, notes: Path) -> None:
        run, command, python, _ = program
        Path(scratch, ".setup").write_text(to_json(Setup(run.processor, run.gpu, str(notes.absolute()), run.request)))
        variables = {**self._environment.variables, **_VARIABLES, **run.variables, VARIABLE: f"{scratch}/.setup"}
        variables["PATH"] = os.pathsep.join([os.path.dirname(python), variables.get("PATH", os.defpath)])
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
        with notes.open("a") as file:
            file.write(json.dumps([LAST_WORDS, "\n".join(_last_lines(printed))]))


def for_each_count(counts: Sequence[int], run: Callable[[int], Notes]) -> Iterator[tuple[Sequence[int], Notes]]:
    """A program's notes, each with the CU counts that they hold for.

    One run will do for a program that asks neither for the count nor for the name of the GPU.
    """
    first = run(counts[0])
    yield counts[:1] if first[OF_THE_MODEL] else counts, first
    for count in counts[1:] if first[OF_THE_MODEL] else ():
        yield [count], run(count)


def _changed_at(path: str) -> float:
    with suppress(OSError):
        return os.stat(path).st_ctime_ns
    return float("inf")


def _last_lines(printed: Printed) -> list[str]:
    text = (os.fsencode(printed.stderr).strip() or printed.stdout.strip()).decode(errors="replace")
    return re.split("[\r\n]+", text)[-_LAST_LINES:]


def unanswered(question: object) -> str:
    return f"the program asks for {question}, which the stand-in GPU cannot tell"
