"""The problems that a user's programs put to MIOpen."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from kbake.execute.programs import LAST_WORDS, Notes, ProgramRun, for_each_count, unanswered
from kbake.libraries.interface import Context
from kbake.libraries.miopen.answers import RememberedLibrary
from kbake.libraries.miopen.declaration import MiopenDeclaration
from kbake.libraries.miopen.inside import starting
from kbake.libraries.miopen.problem import PROBLEM_KINDS, TRAINING, BatchNormProblem, KernelKey, Problem
from kbake.libraries.miopen.problem_files import ProblemList
from kbake.libraries.miopen.unsteady import steady_part
from kbake.libraries.miopen.use import LAYOUT_VARIABLES, DbFile
from kbake.libraries.miopen.worker.messages import LIBRARY_NOTE, UNCOVERED_NOTE, WHOLE_BATCHES_NOTE, Device
from kbake.libraries.miopen.workers import SystemFolder
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.quantity import counted
from kbake.model.record import decode
from kbake.store.snapshot import RecordingFiles
from kbake.worker.stand_in import OF_THE_MODEL, UNANSWERED

_KEY, _VARYING = KernelKey.__name__, "varying"
_SUMMED = (LIBRARY_NOTE, UNCOVERED_NOTE, WHOLE_BATCHES_NOTE, UNANSWERED, _VARYING)


class ProgramProblems:
    """Runs one solver's programs for one arch."""

    def __init__(
        self,
        context: Context,
        library: RememberedLibrary,
        declaration: MiopenDeclaration,
        databases: Sequence[DbFile],
        files: RecordingFiles,
    ) -> None:
        self._context = context
        self._library = library
        self._document, self._commands = declaration.document, declaration.commands
        self._databases = databases
        self._files = files

    def add_to(self, problems: ProblemList, arch: Arch, devices: Sequence[Device]) -> None:
        by_count, found, all_notes = {each.num_cu: each for each in devices}, dict[Problem, str](), list[Notes]()
        for command in self._commands:
            for _, notes in for_each_count(arch.num_cu, partial(self._steady_notes, command, arch, by_count)):
                made = (decode(kind, each) for name, kind in PROBLEM_KINDS.items() for each in notes[name])
                found |= {each: f"`{shlex.join(command)}`" for each in made}
                all_notes.append(notes)
        notes = {kind: [each for some in all_notes for each in some.get(kind, ())] for kind in _SUMMED}
        self._refuse_other_libraries(notes[LIBRARY_NOTE])
        gaps = _uncovered(notes[UNCOVERED_NOTE]) + ([] if notes[WHOLE_BATCHES_NOTE] else _one_batch_size(list(found)))
        if not (found or notes[_VARYING]):
            words = gaps or all_notes[-1][LAST_WORDS]
            raise KbakeError(
                "\n".join([f"the program needs no kernel that can be built on {arch.target}", *map(str, words)]).strip()
            )
        problems.places |= {problem: place for problem, place in found.items() if problem not in problems.places}
        problems.gaps += gaps
        problems.varying.update(map(str, notes[_VARYING]))
        questions = (f"{unanswered(each)}; a real GPU may need other kernels" for each in notes[UNANSWERED])
        problems.warnings += [f"{self._document.place('miopen')}: {text}" for text in questions]

    def _steady_notes(self, command: tuple[str, ...], arch: Arch, devices: dict[int, Device], num_cu: int) -> Notes:
        """A program that calls MIOpen itself runs twice, and only the keys that both runs look up are kept."""
        notes = self._notes(command, arch, devices[num_cu], 0)
        if not notes[_KEY]:
            return notes
        runs = (notes, self._notes(command, arch, devices[num_cu], 1))
        keys, varying = steady_part(*([decode(KernelKey, each) for each in run[_KEY]] for run in runs))
        return defaultdict(tuple, {**notes, _KEY: keys, _VARYING: varying, OF_THE_MODEL: ["num_cu"]})

    def _notes(self, command: tuple[str, ...], arch: Arch, device: Device, attempt: int) -> Notes:
        context, library = self._context, self._library
        variables = {name: context.environ[name] for name in LAYOUT_VARIABLES if name in context.environ}
        where, startup = (arch.target.processor, arch.gpu(device.num_cu)), f"{starting.__name__}=record"
        run = ProgramRun(os.path.dirname(self._document.path), command, *where, startup, "", variables, attempt)

        def wrapper() -> list[str]:
            return library.workers.listener(
                device, SystemFolder(library.system_folder(self._databases), attempt=attempt)
            )

        identity = (library.identity, device, [(each.name, each.sha256) for each in self._databases])
        return context.programs.notes(run, identity, self._files, wrapper)

    def _refuse_other_libraries(self, paths: Sequence[object]) -> None:
        asked = self._library.workers.library
        for path in filter(None, map(str, paths)):
            if self._files.state(path) != self._files.state(asked):
                raise KbakeError(f"the program has an MIOpen of its own, and not {asked}; give miopen={path}")


def _uncovered(calls: Sequence[object]) -> list[str]:
    counts = Counter(name for name, _ in sorted({decode(tuple[str, int], each) for each in calls}))
    names = ", ".join(f"{name} ({counted(count, 'call')})" for name, count in counts.items())
    return [f"MIOpen will compile for {names}, unless `keys` has a log of those"] if counts else []


def _one_batch_size(problems: Sequence[Problem]) -> list[str]:
    sizes = {
        each.x.lengths[0] for each in problems if isinstance(each, BatchNormProblem) and each.direction == TRAINING
    }
    if len(sizes) != 1 or (size := sizes.pop()) == 1:
        return []
    return [f"batch norm has kernels only for batches of {size}; run a shorter last batch too, or use drop_last=True"]
