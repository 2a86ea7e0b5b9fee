"""Puts questions to MIOpen, in child processes that see no GPU and nothing of the user's own."""

import json
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from kbake.backends.compiler import Ending, Step, StepFailed
from kbake.backends.programs import shared_libraries
from kbake.execute.processes import Conditions, Processes
from kbake.execute.threads import for_each
from kbake.libraries.miopen.problem import ConvolutionProblem, Problem
from kbake.libraries.miopen.shared_object import exported_symbols, imported_functions
from kbake.libraries.miopen.stand_in import build_stand_in
from kbake.libraries.miopen.worker import listener
from kbake.libraries.miopen.worker.messages import STEP, Answer, Description, Device, Request, Setup
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.lazy import locked_property
from kbake.model.record import decode

_SECONDS_FOR_A_PROBLEM, _SECONDS_FOR_A_SEARCH = 60.0, 1800.0
_SECONDS_FOR_THE_STAND_IN = 600.0
_MOST_HANGS = 3
_ANY_DEVICE = Device("gfx1030", 36, 32, 65536)
_PACKAGE_PARENT = str(Path(__file__).absolute().parents[3])


class Question(NamedTuple):
    device: Device
    problem: Problem


class SystemFolder(NamedTuple):
    """What MIOpen finds as its installed DBs."""

    path: str
    kdb_of: Callable[[Device], str] = lambda device: ""
    attempt: int = 0


def devices_of(arch: Arch, *, uses_assembly: bool = True) -> list[Device]:
    """A feature that the arch leaves open is set as on the devices that read its kernel DB."""
    target = arch.target
    sramecc = "+" if target.feature("sramecc") == "any" else target.sramecc
    xnack = "-" if target.feature("xnack") == "any" else target.xnack
    target_id = str(target._replace(sramecc=sramecc, xnack=xnack))
    return [Device(target_id, count, arch.wave_size, arch.lds_bytes, uses_assembly) for count in arch.num_cu]


class Workers:
    """Nothing is started before the first question."""

    def __init__(
        self,
        library: str,
        environ: Mapping[str, str],
        processes: Callable[[], Processes],
        scratch: Callable[[], str],
        threads: int,
        seconds: Callable[[float], float],
    ) -> None:
        """`seconds` gives the user's time limit, or else the default that it is given."""
        self._seconds = seconds
        self.library = library
        self._processes = processes
        self._scratch = scratch
        self._threads = threads
        variables = {name: environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in environ}
        variables |= {"PYTHONPATH": _PACKAGE_PARENT, "HIP_VISIBLE_DEVICES": "-1", "ROCR_VISIBLE_DEVICES": "-1"}
        self._variables = variables
        self._hangs: dict[Problem, str] = {}

    def new_folder(self) -> str:
        return tempfile.mkdtemp(dir=self._scratch())

    def describe(self) -> Description:
        try:
            return decode(Description, json.loads(self._ask(_ANY_DEVICE, SystemFolder(""))))
        except StepFailed as error:
            raise self._unusable(f"{_cause(error)}; name another library") from None

    def source(self, name: str) -> bytes:
        """A source file's content. It is empty if the library lacks it."""
        try:
            return self._ask(_ANY_DEVICE, SystemFolder(""), source=name)
        except StepFailed as error:
            if "Failed to load kernel source" in error.printed.stderr:
                return b""
            raise self._unusable(f"{_cause(error)}, when it was asked for {name}") from None

    def answer_all(
        self, questions: Iterable[Question], folder: SystemFolder, receive: Callable[[Question, Answer], None]
    ) -> dict[Problem, str]:
        """Returns the problems that got no answer, each with the cause. Put one device's questions in a row."""
        failures: dict[Problem, str] = {}

        def answer_one(question: Question) -> None:
            if isinstance(answer := self._answer(question, folder), str):
                failures.setdefault(question.problem, answer)
            else:
                receive(question, answer)

        for_each(answer_one, questions, self._threads)
        return failures

    def _answer(self, question: Question, folder: SystemFolder) -> Answer | str:
        device, problem = question
        if problem in self._hangs or len(self._hangs) >= _MOST_HANGS:
            return self._hangs.get(problem, f"it was not asked, after hanging on {_MOST_HANGS} others")
        try:
            return decode(Answer, json.loads(self._ask(device, folder, problem)))
        except StepFailed as error:
            cause = f"{_cause(error)}, as {device.target_id} with {device.num_cu} CUs"
            if error.ending is Ending.TIMED_OUT:
                self._hangs[problem] = cause
            return cause

    def _ask(self, device: Device, folder: SystemFolder, problem: Problem | None = None, source: str = "") -> bytes:
        scratch = os.path.dirname(self._stand_in)
        setup = Setup(self.library, self._stand_in, scratch, device, folder.path, folder.kdb_of(device), folder.attempt)
        request = Request(
            f"{scratch}/reply-{threading.get_ident()}", type(problem).__name__ if problem else "", problem, source
        )
        command = [sys.executable, "-S", "-P", "-m", "kbake.libraries.miopen.worker", json.dumps(setup)]
        is_search = isinstance(problem, ConvolutionProblem) and problem.is_searched
        conditions = Conditions(
            self._variables, self._seconds(_SECONDS_FOR_A_SEARCH if is_search else _SECONDS_FOR_A_PROBLEM)
        )
        self._processes().ask(Step(command, json.dumps(request) + "\n"), scratch, scratch, conditions)
        return Path(request.reply_path).read_bytes()

    def listener(self, device: Device, folder: SystemFolder) -> list[str]:
        """The words before a program's own command, with which its MIOpen runs on that device."""
        setup = Setup(self.library, self._program_stand_in, "", device, folder.path, attempt=folder.attempt)
        start = f"import sys; sys.path.insert(0, {_PACKAGE_PARENT!r}); from {listener.__name__} import main; main()"
        return [sys.executable, "-I", "-S", "-B", "-c", start, json.dumps(setup)]

    @locked_property
    def _stand_in(self) -> str:
        """The path of the library that stands in for HIP. The workers run in its folder."""
        return self._build_stand_in(())

    @locked_property
    def _program_stand_in(self) -> str:
        loaded = shared_libraries(self.library, self._variables)
        replaced = [each for each in loaded if re.match("lib(amdhip64|rocblas|hipblaslt)", os.path.basename(each))]
        return self._build_stand_in(["hipInit", *(name for each in replaced for name in exported_symbols(each))])

    def _build_stand_in(self, offered: Sequence[str]) -> str:
        imports, scratch = imported_functions(self.library), self.new_folder()
        conditions = Conditions(self._variables, _SECONDS_FOR_THE_STAND_IN)
        run = partial(self._processes().run, folder=scratch, scratch=scratch, conditions=conditions)
        try:
            return build_stand_in(imports, scratch, self._variables.get("PATH", os.defpath), run, offered)
        except KbakeError as error:
            raise self._unusable(str(error)) from None

    def _unusable(self, cause: str) -> KbakeError:
        return KbakeError(f"{self.library} cannot be asked for its kernels: {cause}")


def _cause(error: StepFailed) -> str:
    """How a worker ended, in words that follow the library's name."""
    printed = error.printed.stderr.strip().splitlines()
    if error.status == 1 and printed:
        return printed[-1]
    solvers = [line for line in printed if line.startswith(STEP)]
    words = " ".join(line.strip() for line in printed if line not in solvers)[-300:]
    verb = "hangs" if error.ending is Ending.TIMED_OUT else "crashes"
    return " ".join([f"it {verb}", *solvers[-1:], f"({error.how}{f': {words}' if words else ''})"])
