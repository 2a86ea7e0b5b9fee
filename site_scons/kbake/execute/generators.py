"""Runs the commands that print sources, so that a back end sees an ordinary file.

What a command prints is kept in the store, with all the files that decide its output. For Python those are observed.
The job's own key has only the printed text. So an edit to a generator compiles only the outputs that it changes, and
machines with different interpreters still share their objects.
"""

import os
import re
import tempfile
import time
from functools import partial
from typing import NamedTuple

from kbake.backends.compiler import Printed, Step, StepFailed
from kbake.backends.environment import Environment
from kbake.execute.generator_files import Dependencies, GeneratorFiles
from kbake.execute.kept_answers import KeptAnswers, Output
from kbake.execute.once import Once
from kbake.execute.processes import Processes
from kbake.execute.result import JobInputs
from kbake.model.digest import digest, sha256
from kbake.model.errors import KbakeError
from kbake.model.files import Search
from kbake.model.job import Generator, Job
from kbake.store.atomic import WriteError, write_file
from kbake.store.snapshot import Snapshot
from kbake.worker.observations import Observations, observing_variables, read_log

MAX_OUTPUT_BYTES = 256 << 20
_ATTEMPTS = 4
_LAST_WORDS_BYTES = 2000
# Python would otherwise write among the inputs, and print a set in another order each time.
_VARIABLES = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONHASHSEED": "0"}


class _Output(NamedTuple):
    path: str
    inputs: JobInputs


class Generators:
    """Its methods are called from several threads, and leave a job that has no generator as it is."""

    def __init__(
        self, snapshot: Snapshot, processes: Processes, answers: KeptAnswers, scratch: str, environment: Environment
    ) -> None:
        self._snapshot = snapshot
        self._processes = processes
        self._answers = answers
        self._scratch = scratch
        self._folder = f"{scratch}/generated"
        self._environment = environment
        self._files = GeneratorFiles(snapshot, answers.places, environment.variables)
        self._runs = Once[_Output]()
        self._placed = Once[str]()
        self._outputs = Once[_Output]()
        self._joined = Once[JobInputs]()
        self._unshown: dict[tuple[str, tuple[str, ...]], str] = {}
        """What the commands that succeeded wrote to their standard error."""

    def with_source(self, job: Job, *, afresh: bool = False) -> Job:
        """The job with the path of its generated source. With `afresh`, no earlier output is used."""
        if not job.generator:
            return job
        return job._replace(sources=(*job.sources[:-1], self._output(job, afresh).path), generator=None)

    def tracked(self, job: Job, inputs: JobInputs) -> JobInputs:
        """A scan's inputs, with the generator's files in place of the printed one, which ends with the build."""
        if not job.generator:
            return inputs
        return self._join(inputs, self._output(job, afresh=False))

    def with_own_words(self, job: Job, diagnostics: str) -> str:
        """A compiler's diagnostics, after those of the job's generator if they have not been shown yet."""
        if not job.generator:
            return diagnostics
        own = self._unshown.pop((job.folder, job.generator.command), "")
        return f"{own}\n{self.with_bare_names(diagnostics)}".strip()

    def with_bare_names(self, message: str) -> str:
        """Calls each generated source what its declaration calls it."""
        return re.sub(rf"{re.escape(self._folder)}/[0-9a-f]+/", "", message)

    def _output(self, job: Job, afresh: bool) -> _Output:
        assert job.generator
        request = (job.folder, job.generator, job.sources[-1], afresh)
        return self._outputs.get(request, partial(self._make_output, *request))

    def _make_output(self, folder: str, generator: Generator, name: str, afresh: bool) -> _Output:
        dependencies = self._files.of(folder, generator)
        variables = self._environment.keyed_for_generators
        key = ("generator", folder, generator, variables, dependencies.fingerprint)

        def print_to_file() -> _Output:
            kept, is_known = None if afresh else self._answers.output(key), True
            if not kept:
                kept, is_known = self._run_steadily(folder, generator, dependencies)
                if is_known and not afresh:
                    self._answers.put_output(key, kept)
            inputs = self._files.with_observed(folder, dependencies, kept.observed, volatile=not is_known)
            return _Output(self._place(name, kept.text), inputs)

        output = self._runs.get((digest(key), afresh), print_to_file)
        if os.path.basename(output.path) != name:  # a second kernel has the same command
            return output._replace(path=self._place(name, self._snapshot.read(output.path, MAX_OUTPUT_BYTES)))
        return output

    def _place(self, name: str, text: bytes) -> str:
        """Writes the text alone in a folder, so that no `#include` can find another generator's."""
        state = sha256(text)
        path = f"{self._folder}/{digest(name, state)[:32]}/{name}"

        def write() -> str:
            if not os.path.exists(path):  # as it may, if another package has the same
                write_file(path, text)
            self._snapshot.note_own_file(path, state)
            return path

        return self._placed.get(path, write)

    def _run_steadily(self, folder: str, generator: Generator, dependencies: Dependencies) -> tuple[Output, bool]:
        """The output, and whether all that it depends on is known.

        The output counts only if the files stood still while the command ran.
        """
        folder_path = os.path.join(self._snapshot.root, folder)
        for _ in range(_ATTEMPTS):
            started = time.time_ns()
            printed, seen = self._run(generator, folder_path)
            observed = self._files.observed(seen)
            is_steady = self._files.steady_since(folder, generator, dependencies, started)
            if self._snapshot.steady_since(observed, started) and is_steady:
                self._unshown[folder, generator.command] = _readable(printed.stderr)
                is_observed = dependencies.is_python and seen is not None and seen.is_complete
                return Output(printed.stdout, observed), is_observed or bool(generator.inputs)
        raise KbakeError("the generator's files are written each time that it runs; have it only print")

    def _run(self, generator: Generator, folder: str) -> tuple[Printed, Observations | None]:
        try:
            with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as scratch:
                log, given = os.path.abspath(f"{scratch}/.observed"), self._environment.variables
                variables = {**_VARIABLES, **given, **observing_variables(log, given)}
                printed = self._processes.run(
                    Step(generator.command), folder, scratch, self._processes.conditions._replace(variables=variables)
                )
                seen = read_log(log)
        except OSError as error:
            raise WriteError(self._scratch, error) from None
        except StepFailed as error:
            last_words = b"" if error.printed.stderr.strip() else error.printed.stdout[-_LAST_WORDS_BYTES:]
            message = f"the generator {error}\n{last_words.decode(errors='replace')}".strip()
            raise StepFailed(message, error.ending) from None
        name = os.path.basename(generator.command[0])
        if not printed.stdout.strip():
            message = f"the generator {name} printed nothing; it must write the source to its standard output"
            raise StepFailed(f"{message}\n{_readable(printed.stderr)}".strip())
        if (size := len(printed.stdout)) > MAX_OUTPUT_BYTES:
            raise StepFailed(f"the generator {name} printed {size:,} bytes, over the limit of {MAX_OUTPUT_BYTES:,}")
        return printed, seen

    def _join(self, inputs: JobInputs, output: _Output) -> JobInputs:
        # A back end may spell the printed file's folder in any way, but its name, a hash, is always there.
        home = os.path.basename(os.path.dirname(output.path))
        # An `#include` with `..` can lead out of that folder.
        paths = [os.path.normpath(path) if home in path else path for path in inputs.files.states]
        paths = [path for path in paths if home not in path]
        searches = [
            Search(*(tuple(each for each in part if home not in each) for part in search))
            for search in inputs.files.searches
        ]
        printed = self._snapshot.state(output.path)
        sources = [(os.path.normpath(name), state) for name, state in inputs.sources if state != printed]

        def join() -> JobInputs:
            own = output.inputs
            files = self._snapshot.inputs([*paths, *own.files.states], [*searches, *own.files.searches])
            return JobInputs(files, tuple(dict.fromkeys([*sources, *own.sources])), inputs.volatile or own.volatile)

        # Outputs mostly share their files, which are then worked through once, and which a ledger holds once.
        return self._joined.get((digest(paths, searches, sources, inputs.volatile), id(output.inputs)), join)


def printing_step(job: Job) -> list[Step]:
    """The command that writes a job's generated source, for a person to run. Empty if it has none."""
    return [Step(["sh", "-c", '"$@" > "$0"', job.sources[-1], *job.generator.command])] if job.generator else []


def _readable(stderr: str) -> str:
    return os.fsencode(stderr).decode(errors="replace").strip()
