"""Runs compilers, each in a process group of its own, so that none of its children can stay behind."""

import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

from kbake.backends.compiler import MAX_INPUT_BYTES, Ending, Printed, Step, StepFailed
from kbake.execute.memory import Gate
from kbake.execute.resident import IdleResidents, Resident
from kbake.model.errors import KbakeError

_MFD_CLOEXEC = 1


class Conditions(NamedTuple):
    """What a program runs under."""

    variables: Mapping[str, str]
    """The program's whole environment, apart from the folders for temporary files."""
    timeout: float


class Cancelled(KbakeError):
    def __init__(self) -> None:
        super().__init__("interrupted")


class NoWorkers(KbakeError):
    """The cluster has failed, which is no fault of the job that found it out."""


class _Running(NamedTuple):
    deadline: float
    streams: tuple[int, ...]


class Processes:
    def __init__(self, environment: Mapping[str, str], timeout: float, gate: Gate) -> None:
        self.conditions = Conditions(environment, timeout)
        """Every program runs under these, unless it is given others."""
        self._gate = gate
        self._lock = threading.Lock()
        self._running: dict[int, _Running] = {}
        self._idle = IdleResidents()
        self._stream_name = f"kbake-{os.urandom(8).hex()}"
        parent = tempfile.gettempdir()
        self._temporary = f"{parent if re.fullmatch(r'[A-Za-z0-9_./+-]+', parent) else '/tmp'}/{self._stream_name}"
        # Python has this call only if it was built against a recent C library, and conda's was not.
        self._memfd_create = ctypes.CDLL(None, use_errno=True).memfd_create
        self._nothing = os.open(os.devnull, os.O_RDONLY)
        """The input of a program that is given none."""
        self._cancelled = False
        self._closed = threading.Event()
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "guardian.py"), self._temporary],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        threading.Thread(target=self._enforce_deadlines, daemon=True).start()

    def run(self, step: Step, folder: str, scratch: str, conditions: Conditions | None = None) -> Printed:
        variables, timeout = conditions or self.conditions
        with self._gate.admitted():
            if self._idle:
                self._end_idle(self._gate.room_for_idle())
            streams = list[int]()
            try:
                for _ in range(2 if step.stdin is None else 3):
                    streams.append(self._stream())
                stdout, stderr, stdin = (*streams, self._nothing)[:3]
                if step.stdin is not None:
                    with open(stdin, "wb", closefd=False) as file:
                        file.write(os.fsencode(step.stdin))
                        file.seek(0)
                process = self._start(step, folder, {**variables, **_temporary(scratch)}, (stdin, stdout, stderr))
                try:
                    with self._limited(process, (stdout, stderr), timeout) as deadline:
                        _await_end(process)
                finally:
                    self._end(process)
                output = Printed(_content(stdout, step), _content(stderr, step).decode(errors="surrogateescape"))
            finally:
                for stream in streams:
                    os.close(stream)
        if process.returncode:
            raise self._failure(step, process.returncode, deadline, timeout, output)
        return output

    def ask(self, step: Step, folder: str, scratch: str, conditions: Conditions | None = None) -> Printed:
        """Gives the step's input to a resident compiler, which is started unless one with that command is idle."""
        variables, timeout = conditions or self.conditions
        with self._gate.admitted(), ExitStack() as unless_kept:
            resident = self._resident(step, folder, {**variables, **_temporary(scratch)})
            process = resident.process
            unless_kept.callback(self._end_resident, resident)
            with self._limited(process, (resident.stderr.fileno(),), timeout) as deadline:
                if (peak := resident.ask(step.stdin or "")) is None:
                    _await_end(process)
            output = Printed(b"", _content(resident.stderr.fileno(), step).decode(errors="surrogateescape"))
            if peak is not None and time.monotonic() < deadline:
                self._gate.note_peak(peak)
                self._idle.add(resident)
                unless_kept.pop_all()
        if peak is None:
            raise self._failure(step, process.returncode, deadline, timeout, output)
        return output

    def temporary_folder(self) -> str:
        """A new folder with a plain path. It is removed when this closes, or when this process is killed."""
        os.makedirs(self._temporary, 0o700, exist_ok=True)
        return tempfile.mkdtemp(dir=self._temporary)

    def cancel(self) -> None:
        """Ends what runs, and starts nothing more."""
        self._cancelled = True
        self._kill_due(float("inf"))

    def close(self) -> None:
        self.cancel()
        self._closed.set()
        self._end_idle(0)
        if self._guardian.returncode is None:
            self._guardian.communicate()

    def _stream(self) -> int:
        """A file in memory. A stray grandchild could hold a pipe open for ever, and a full disk would drop the text."""
        descriptor: int = self._memfd_create(self._stream_name.encode(), _MFD_CLOEXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return descriptor

    def _start(
        self, step: Step, folder: str, variables: Mapping[str, str], streams: Sequence[IO[bytes] | int]
    ) -> "subprocess.Popen[bytes]":
        if self._cancelled:
            raise Cancelled
        stdin, stdout, stderr = streams
        try:
            process = subprocess.Popen(
                step.argv,
                cwd=folder,
                env=variables,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                umask=0o022,
            )
        except OSError as error:
            raise StepFailed(f"{_name(step)} could not be started: {error.strerror}", Ending.NOT_STARTED) from None
        self._tell_guardian(process.pid)
        return process

    def _resident(self, step: Step, folder: str, variables: Mapping[str, str]) -> Resident:
        command = (folder, *step.argv)
        while resident := self._idle.take(command):
            if not resident.has_ended():
                return resident
            self._end_resident(resident)  # which is no fault of this job
        self._end_idle(self._gate.room_for_idle())
        with ExitStack() as unless_started:
            stderr = unless_started.enter_context(open(self._stream(), "w+b", buffering=0))
            process = self._start(step, folder, variables, (subprocess.PIPE, subprocess.PIPE, stderr))
            unless_started.pop_all()
        return Resident(command, process, stderr)

    @contextmanager
    def _limited(self, process: "subprocess.Popen[bytes]", streams: tuple[int, ...], timeout: float) -> Iterator[float]:
        """Within the block, the process is killed if it prints too much, or at the deadline that this gives."""
        running = _Running(time.monotonic() + timeout, streams)
        with self._lock:
            self._running[process.pid] = running
        try:
            yield running.deadline
        finally:
            with self._lock:
                del self._running[process.pid]

    def _end(self, process: "subprocess.Popen[bytes]") -> None:
        _kill(process.pid)
        self._tell_guardian(-process.pid)
        process.wait()

    def _end_resident(self, resident: Resident) -> None:
        self._end(resident.process)
        resident.close()

    def _end_idle(self, most_left: int) -> None:
        for resident in self._idle.take_all_but(most_left):
            self._end_resident(resident)

    def _failure(self, step: Step, status: int, deadline: float, timeout: float, output: Printed) -> KbakeError:
        if self._cancelled:
            return Cancelled()
        ending, how, remedy = Ending.EXITED, f"exited with status {status}", ""
        if time.monotonic() >= deadline:
            ending, how = Ending.TIMED_OUT, f"was stopped after {timeout:g} seconds"
            remedy = "; raise timeout= if it needs longer"
        elif status < 0:
            ending, how = Ending.KILLED, f"was killed by signal {-status} ({signal.strsignal(-status)})"
        words = os.fsencode(output.stderr.rpartition("End of search list.\n")[2]).decode(errors="replace")
        return StepFailed(f"{_name(step)} {how}{remedy}\n{words}".strip(), ending, output, status, how)

    def _tell_guardian(self, number: int) -> None:
        assert self._guardian.stdin
        with suppress(BrokenPipeError, ValueError):
            self._guardian.stdin.write(b"%d\n" % number)

    def _enforce_deadlines(self) -> None:
        while not self._closed.wait(0.1):
            self._kill_due(float("inf") if self._cancelled else time.monotonic())

    def _kill_due(self, now: float) -> None:
        with self._lock:
            for group, running in self._running.items():
                if running.deadline <= now or _prints_too_much(running):
                    _kill(group)


def _name(step: Step) -> str:
    return os.path.basename(step.argv[0])


def _await_end(process: "subprocess.Popen[bytes]") -> None:
    """It is not reaped, so that its number cannot pass to another process before its group is killed."""
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)


def _content(stream: int, step: Step) -> bytes:
    if (size := os.lseek(stream, 0, os.SEEK_END)) > MAX_INPUT_BYTES:
        raise StepFailed(f"{_name(step)} printed over {MAX_INPUT_BYTES:,} bytes, and was stopped", Ending.KILLED)
    return os.pread(stream, size, 0) if size else b""


def _prints_too_much(running: _Running) -> bool:
    return any(os.fstat(stream).st_size > MAX_INPUT_BYTES for stream in running.streams)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


def _temporary(scratch: str) -> dict[str, str]:
    return {"TMPDIR": scratch, "XDG_CACHE_HOME": scratch}
