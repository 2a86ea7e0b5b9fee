"""Puts questions to MIOpen, in child processes that see no GPU and nothing of the user's own."""

import json
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from kbake.backends.compiler import Step
from kbake.execute.memory import Gate, available_memory
from kbake.execute.processes import Processes, StepFailed
from kbake.miopen.problem import Problem
from kbake.miopen.shared_object import imported_functions
from kbake.miopen.stand_in import build_stand_in
from kbake.miopen.worker.messages import STEP, Answer, Description, Device, Request, Setup
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError
from kbake.model.record import decode

SECONDS_FOR_A_PROBLEM = 60.0
_MOST_HANGS = 3
_WORKER_BYTES = 256 << 20
_ANY_DEVICE = Device("gfx1030", 36, 32, 65536)
_PACKAGE_PARENT = str(Path(__file__).absolute().parents[2])


class Question(NamedTuple):
    device: Device
    problem: Problem


class SystemFolder(NamedTuple):
    """What MIOpen finds as its installed DBs."""

    path: str
    kdb_of: Callable[[Device], str] = lambda device: ""


def devices_of(arch: Arch) -> list[Device]:
    """A feature that the arch leaves open is set as on the devices that read its kernel DB."""
    target = arch.target
    sramecc = "+" if target.feature("sramecc") == "any" else target.sramecc
    xnack = "-" if target.feature("xnack") == "any" else target.xnack
    target_id = str(target._replace(sramecc=sramecc, xnack=xnack))
    return [Device(target_id, count, arch.wave_size, arch.lds_bytes) for count in arch.num_cu]


class Workers:
    """Nothing is started before the first question. A timeout of 0 means none."""

    def __init__(self, library: str, environ: Mapping[str, str], threads: int, timeout: float) -> None:
        self.library = library
        self._threads = threads
        self._timeout = timeout or float("inf")
        self._variables = {name: environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in environ}
        self._variables |= {"PYTHONPATH": _PACKAGE_PARENT, "HIP_VISIBLE_DEVICES": "-1", "ROCR_VISIBLE_DEVICES": "-1"}
        self._scratch = tempfile.TemporaryDirectory(prefix="kbake-miopen-", ignore_cleanup_errors=True)
        self._started: tuple[Processes, str] | None = None
        self._hangs: dict[Problem, str] = {}
        self._lock = threading.Lock()

    def new_folder(self) -> str:
        """It lasts until `close`."""
        return tempfile.mkdtemp(dir=self._scratch.name)

    def close(self) -> None:
        if self._started:
            self._started[0].close()
        self._scratch.cleanup()

    def describe(self) -> Description:
        try:
            return decode(Description, json.loads(self._ask(_ANY_DEVICE, self._no_databases)))
        except StepFailed as error:
            raise self._unusable(f"{_cause(error)}; name another library") from None

    def source(self, name: str) -> bytes:
        """Empty if the library lacks it."""
        try:
            return self._ask(_ANY_DEVICE, self._no_databases, source=name)
        except StepFailed as error:
            if "Failed to load kernel source" in str(error):
                return b""
            raise self._unusable(f"{_cause(error)}, when it was asked for {name}") from None

    def answer_all(
        self, questions: Iterable[Question], folder: SystemFolder, receive: Callable[[Question, Answer], None]
    ) -> dict[Problem, str]:
        """Returns the problems that got no answer, each with the cause. Put one device's questions in a row."""
        failures: dict[Problem, str] = {}
        errors: list[Exception] = []
        pending, lock = iter(questions), threading.Lock()

        def take() -> Question | None:
            with lock:
                return None if errors else next(pending, None)

        def serve() -> None:
            try:
                for question in iter(take, None):
                    if isinstance(answer := self._answer(question, folder), str):
                        failures.setdefault(question.problem, answer)
                    else:
                        receive(question, answer)
            except Exception as error:
                errors.append(error)

        # Python would wait for a pool's threads before it exits, and so go on asking after Ctrl-C.
        threads = [threading.Thread(target=serve, daemon=True) for _ in range(self._threads)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]
        return failures

    @property
    def _no_databases(self) -> SystemFolder:
        return SystemFolder(f"{self._scratch.name}/none")

    def _answer(self, question: Question, folder: SystemFolder) -> Answer | str:
        device, problem = question
        if problem in self._hangs or len(self._hangs) >= _MOST_HANGS:
            return self._hangs.get(problem, f"it was not asked, after hanging on {_MOST_HANGS} others")
        try:
            return decode(Answer, json.loads(self._ask(device, folder, problem)))
        except StepFailed as error:
            cause = f"{_cause(error)}, as {device.target_id} with {device.num_cu} CUs"
            if "was stopped after" in str(error):
                self._hangs[problem] = cause
            return cause

    def _ask(self, device: Device, folder: SystemFolder, problem: Problem | None = None, source: str = "") -> bytes:
        (processes, stand_in), scratch = self._start(), self._scratch.name
        setup = Setup(self.library, stand_in, scratch, device, folder.path, folder.kdb_of(device))
        request = Request(f"{scratch}/reply-{threading.get_ident()}", problem, source)
        command = [sys.executable, "-S", "-P", "-m", "kbake.miopen.worker", json.dumps(setup)]
        processes.ask(Step(command, json.dumps(request) + "\n"), scratch, scratch)
        return Path(request.reply_path).read_bytes()

    def _start(self) -> tuple[Processes, str]:
        with self._lock:
            if not self._started:
                imports, scratch = imported_functions(self.library), self._scratch.name
                gate = Gate(self._threads, available_memory(), _WORKER_BYTES)
                processes = Processes(self._variables, self._timeout, gate)
                try:
                    path = self._variables.get("PATH", os.defpath)
                    stand_in = build_stand_in(
                        imports, scratch, path, lambda step: processes.run(step, scratch, scratch)
                    )
                except KbakeError as error:
                    processes.close()
                    raise self._unusable(str(error)) from None
                self._started = (processes, stand_in)
            return self._started

    def _unusable(self, cause: str) -> KbakeError:
        return KbakeError(f"{self.library} cannot be asked for its kernels: {cause}")


def _cause(error: StepFailed) -> str:
    """How a worker ended, in words that follow the library's name."""
    ending, *printed = str(error).splitlines()
    ending = ending.partition(" ")[2]
    if ending == "exited with status 1" and printed:
        return printed[-1]
    solvers = [line for line in printed if line.startswith(STEP)]
    words = " ".join(line.strip() for line in printed if line not in solvers)[-300:]
    verb = "hangs" if ending.startswith("was stopped") else "crashes"
    return " ".join([f"it {verb}", *solvers[-1:], f"({ending.partition(';')[0]}{f': {words}' if words else ''})"])
