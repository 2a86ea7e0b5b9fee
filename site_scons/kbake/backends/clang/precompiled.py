"""Parses the headers with which HIP sources start once, and not once for each job.

A *prelude* is the directives with which a source starts, after the headers that clang includes by itself. It is
precompiled with a job's options, and with those of its defines that the prelude can see. The job's own command then
loads the result, and reads a copy of the source in which those first lines are blank. That is done only where:

1. The prelude is preprocessed to the same text whether each of the other defines is absent or holds a marker, so that
   no value of theirs can matter to it, and it neither defines nor undefines one of them.
2. The job's own preprocessed text starts with that text, and comes from the same files with the same bytes.
3. The project's part of the prelude has nothing that a precompiled header would not keep, such as most pragmas.
4. Each option is known to leave positions out of the object, and the source is read only once.
5. The prelude defines no kernel, variable or function that is emitted whether or not it is used, because those come
   out of a precompiled header in another order. HIP's own few, such as `__assert_fail`, are allowed, since the
   optimiser drops them; an object that keeps two of them is compiled again.
6. The prelude emits the same plainly and precompiled. A precompiled header forgets which device variables its host code
   uses, so the optimiser would take those for constants.
"""

import os
import re
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from kbake.backends.clang.prelude import (
    CHANGED_MACRO,
    ECHO,
    MARKER,
    Choice,
    Command,
    Defines,
    Precompiled,
    Prelude,
    after_predefines,
    file_times,
    for_front_end,
    macro_name,
    skipping_start,
    with_all_defines,
    without_config,
)
from kbake.backends.clang.preprocessing import listing_flags
from kbake.backends.clang.source_start import Start, Text, read_text, starts_of
from kbake.backends.compiler import (
    MAX_INPUT_BYTES,
    Compiled,
    Ending,
    JobContext,
    JobFiles,
    Scan,
    Step,
    StepFailed,
    run_steps,
)
from kbake.backends.scanning.headers import parse_depfile, tidy
from kbake.model.digest import sha256
from kbake.model.errors import KbakeError
from kbake.model.job import Job

JOBS_TO_PAY_OFF = 3
"""Precompiling costs about two plain compiles, so it waits until this many jobs have asked for it."""
_JOBS_TO_START_EARLY = 10
"""Where this many jobs of one source are expected, it waits only for the second. The first is always compiled plainly,
because a precompiled header loses some errors."""
_MOST_PRELUDES = 64
"""The limit is for one arch. Each takes about 15 MB in the scratch folder once it is precompiled."""
_MOST_STARTS = 6

_DEFINITION = re.compile(rb'^(?:define [^@\n]*@|@(?![^ ]* = external))"?([^"( ]+)', re.MULTILINE)
_IN_EVERY_OBJECT = re.compile(rb"llvm\.|\.str|__hip_cuid_|__oclc_ABI_version")
_OF_TOOLCHAIN = re.compile(r"/include/hip/|/clang/\d|/c\+\+/|/include/math\.h$")
_FOLDER_OPTION = re.compile(r"(?:-I|-isystem|-iquote|-idirafter)?(/.*)")


class _Recipe(NamedTuple):
    """What a prelude is made from."""

    directives: bytes
    options: tuple[str, ...]
    place: tuple[str, ...]
    """The folders in which the directives look. It is empty if they name no header in quotes."""
    defines: Defines = ()


class PrecompiledHeaders:
    def __init__(self, command: Command, rocm: str) -> None:
        self._command = command
        self._rocm = rocm
        self._preludes: dict[_Recipe, Prelude | None] = {}
        self._requests = Counter[_Recipe]()
        self._expected = Counter[Job | None]()
        self._starts: dict[str | None, list[Start]] = {}
        self._texts: dict[str | None, Text] = {}
        self._lock = threading.Lock()

    def expect(self, job: Job) -> None:
        self._expected[without_config(job)] += 1

    def choose(self, job: Job, context: JobContext, scan: Scan, output: bytes) -> Choice | None:
        """The best prelude that is exact for the job. `output` is what the job's scan printed."""
        if scan.volatile or not scan.cacheable or not (simple := with_all_defines(job)):
            return None
        source, text = job.sources[0], after_predefines(output)
        text = text.replace(os.fsencode(f'#include "{source}"') + ECHO, b"", len(job.sources) > 1 or bool(job.details))
        is_read_once = not any(os.fsencode(f"{os.path.basename(source)}{end} /* clang") in text for end in '">')
        with self._lock:
            if (state := context.files.state(source)) not in self._starts:
                self._starts[state] = starts_of(context.files.read(source, MAX_INPUT_BYTES))
            empty, *starts = self._starts[state]
            usable = starts[-_MOST_STARTS:] if is_read_once and ";" not in source + context.scratch else []
            choices = filter(
                None, (self._try(simple, context, scan, text, each) for each in (*reversed(usable), empty))
            )
            if not (longest := next(choices, None)) or longest.prelude.is_all_toolchain:
                return longest
            # Templates that are instantiated early save more than a little more text would.
            shorter = next((choice for choice in choices if choice.prelude.is_all_toolchain), longest)
            return shorter if shorter.prelude.text_size > 0.9 * longest.prelude.text_size else longest

    def compile(self, job: Job, context: JobContext, choice: object, steps: Sequence[Step]) -> Compiled | None:
        """Runs the job's steps with its prelude precompiled. None if the job has to be compiled plainly."""
        if not isinstance(choice, Choice):
            return None
        prelude = choice.prelude
        with prelude.lock:
            prelude.requests += 1
            is_first, expected = prelude.requests == 1, self._expected[without_config(job)]
            pays_off = prelude.requests >= (2 if expected >= _JOBS_TO_START_EARLY else JOBS_TO_PAY_OFF)
            if pays_off and not (prelude.precompiled or prelude.is_unusable):
                prelude.precompiled = self._precompile(prelude, context)
                prelude.is_unusable = not prelude.precompiled
        if is_first or not prelude.precompiled:
            return None
        words = ["-include-pch", prelude.precompiled.path, *skipping_start(job, context, choice.start)]
        try:
            made = run_steps([steps[0]._replace(argv=[*steps[0].argv, *for_front_end(words)]), *steps[1:]], context)
        except KbakeError as error:
            if isinstance(error, StepFailed) and error.ending is Ending.TIMED_OUT:
                raise
            return None  # only the plain command's failure counts, since that is the one that a user can repeat
        kept = [symbol for symbol in prelude.precompiled.symbols if symbol + b"\0" in made.product.code]
        return None if kept[1:] else made

    def _try(self, job: Job, context: JobContext, scan: Scan, text: bytes, start: Start) -> Choice | None:
        own_text = read_text(start.directives)
        if not own_text.can_be_precompiled:
            return None
        place = (job.folder, os.path.dirname(job.sources[0]), *job.includes) if b'"' in start.directives else ()
        recipe = _Recipe(start.directives, job.options, place)
        bare = self._prelude(recipe, job, context, scan)
        headers = [path for path in (bare.files if bare else scan.read) if path not in job.sources]
        # The toolchain's headers mention many short words without being affected by them, so those count only second.
        for suspects in (self._of_project(job, headers), headers):
            texts = [own_text, *(self._text(context.files, path) for path in suspects)]
            seen = tuple(each for each in job.defines if any(macro_name(each[0]) in words for words, _ in texts))
            others = tuple(name for name, value in job.defines if (name, value) not in seen)
            prelude = self._prelude(recipe._replace(defines=seen), job, context, scan)
            if (
                prelude
                and self._fits(prelude, job, context, scan, text, others)
                and self._ignores(prelude, others, context)
            ):
                return Choice(prelude, start)
        return None

    def _fits(
        self, prelude: Prelude, job: Job, context: JobContext, scan: Scan, text: bytes, others: Sequence[str]
    ) -> bool:
        read = [path for path in scan.read if path not in job.sources][: len(prelude.files)]
        if prelude.is_unusable or read != list(prelude.files):
            return False
        if sha256(memoryview(text)[: prelude.text_size]) != prelude.text_hash:
            return False
        if any(context.files.state(path) != state for path, state in prelude.files.items()):
            return False
        names, own = set(map(macro_name, others)), self._of_project(job, read)
        texts = [self._text(context.files, path) for path in own]
        if any(names & each.words or not each.can_be_precompiled for each in texts):
            return False
        # A precompiled header knows its files by their absolute paths, so no relative one may reach the object.
        relative, rest = [path for path in own if path[0] != "/"], text[prelude.text_size :].replace(b'"' + ECHO, b"")
        is_named = any(os.fsencode(f'{os.path.basename(path)}"') in rest for path in relative)
        return not relative or (job.folder == prelude.folder and not scan.observes_positions and not is_named)

    def _ignores(self, prelude: Prelude, names: tuple[str, ...], context: JobContext) -> bool:
        if names and names not in prelude.ignores:
            marked = prelude.job._replace(defines=(*prelude.job.defines, *((name, MARKER) for name in names)))
            text, read = self._preprocess(marked, context)
            is_same = sha256(text) == prelude.text_hash and read == tuple(prelude.files)
            prelude.ignores[names] = is_same and set(map(macro_name, names)).isdisjoint(CHANGED_MACRO.findall(text))
        return not names or prelude.ignores[names]

    def _prelude(self, recipe: _Recipe, job: Job, context: JobContext, scan: Scan) -> Prelude | None:
        """The job's prelude. It is None if it does not preprocess, or if too few jobs have asked for it yet."""
        if recipe not in self._preludes:
            self._requests[recipe] += 1
            # A job asks up to twice for a recipe with defines, which may be its own alone.
            is_early = bool(recipe.defines) and self._requests[recipe] < 2 * JOBS_TO_PAY_OFF - 1
            if is_early or len(self._preludes) >= _MOST_PRELUDES:
                return None
            self._preludes[recipe] = self._read_prelude(recipe, job, context, scan)
        return self._preludes[recipe]

    def _read_prelude(self, recipe: _Recipe, job: Job, context: JobContext, scan: Scan) -> Prelude | None:
        os.mkdir(folder := f"{context.shared}/prelude-{os.urandom(8).hex()}")
        with open(path := f"{folder}/prelude.hip", "wb") as file:
            file.write(recipe.directives)
        beside = ("-iquote", os.path.dirname(job.sources[0]) or ".") if recipe.place else ()
        alone = job._replace(sources=(path,), defines=recipe.defines, options=beside + job.options, details=())
        times = dict(zip(scan.read, file_times(scan.read, context.folder), strict=True))
        text, read = self._preprocess(alone, context)
        if not text:
            return None
        files = {each: context.files.state(each) for each in read}
        others = (self._text(context.files, each) for each in read if not _OF_TOOLCHAIN.search(each))
        is_all_toolchain = not self._of_project(job, read) and not any(b"template" in each.words for each in others)
        return Prelude(alone, job.folder, len(text), sha256(text), files, list(map(times.get, read)), is_all_toolchain)

    def _preprocess(self, job: Job, context: JobContext) -> tuple[bytes, tuple[str, ...]]:
        """The text of a prelude, and its headers. Both are empty if the preprocessor fails."""
        depfile = f"{context.scratch}/prelude.d"
        try:
            printed = context.run(self._command(job, listing_flags(depfile, "prelude")))
        except KbakeError:
            return b"", ()
        with open(depfile, "rb") as file:
            read = dict.fromkeys(map(tidy, parse_depfile(file.read())))
        return after_predefines(printed.stdout).rstrip(), tuple(path for path in read if path != tidy(job.sources[0]))

    def _precompile(self, prelude: Prelude, context: JobContext) -> Precompiled | None:
        path = f"{os.path.dirname(prelude.job.sources[0])}/prelude.pch"
        making = ["-S", *for_front_end(["-emit-pch"]), "-o", path]
        # Only the toolchain's templates are instantiated early. Others may be specialised further down, or may use
        # tables, which would then change places in the object.
        making += ["-fpch-instantiate-templates"] if prelude.is_all_toolchain else []
        # Leaving the device libraries out of a listing is a change for clang to ignore.
        loading = for_front_end(["-fno-validate-pch", "-include-pch", path])
        try:
            with ThreadPoolExecutor(1) as pool:  # the other jobs are waiting, so a core is free
                plainly = pool.submit(self._emitted, prelude.job, [], context)
                warnings = context.run(self._command(prelude.job, making)).stderr
                symbols = self._emitted(prelude.job._replace(sources=(os.devnull,)), loading, context)
            is_exact = symbols == plainly.result() and all(symbol.startswith(b"__") for symbol in symbols)
        except KbakeError:
            return None
        is_edited = file_times(prelude.files, context.folder) != prelude.file_times
        return Precompiled(path, symbols) if is_exact and not is_edited and not warnings.strip() else None

    def _emitted(self, job: Job, more: Sequence[str], context: JobContext) -> frozenset[bytes]:
        """What the job's source defines before the optimiser runs."""
        listing = ["-S", "-emit-llvm", "-nogpulib", *for_front_end(["-disable-llvm-passes"]), *more, "-w", "-o", "-"]
        code = context.run(self._command(job, listing)).stdout
        return frozenset(name for name in _DEFINITION.findall(code) if not _IN_EVERY_OBJECT.match(name))

    def _of_project(self, job: Job, paths: Iterable[str]) -> list[str]:
        """The headers that are neither the compiler's, the system's nor ROCm's."""
        folders = [*job.includes, *map(os.path.dirname, job.sources), *job.options]
        named = tuple(found[1] for found in map(_FOLDER_OPTION.fullmatch, folders) if found)
        of_rocm = f"{self._rocm}/include/hip/"
        return [path for path in paths if path[0] != "/" or (path.startswith(named) and not path.startswith(of_rocm))]

    def _text(self, files: JobFiles, path: str) -> Text:
        if (state := files.state(path)) not in self._texts:
            self._texts[state] = read_text(files.read(path, MAX_INPUT_BYTES) if state else b"")
        return self._texts[state]
