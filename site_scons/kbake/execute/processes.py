"""Runs compilers, each in a process group of its own, so that none of its children can stay behind."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

from kbake.backends.compiler import MAX_INPUT_BYTES, Printed, Step
from kbake.execute.memory import Gate
from kbake.model.errors import KbakeError


class StepFailed(KbakeError):
    """A program failed. The message ends with what it printed."""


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
        self._environment = environment
        self._timeout = timeout
        self._gate = gate
        self._lock = threading.Lock()
        self._running: dict[int, _Running] = {}
        self._stream_name = f"kbake-{os.urandom(8).hex()}"
        self._cancelled = False
        self._closed = threading.Event()
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "guardian.py"), self._stream_name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        threading.Thread(target=self._enforce_deadlines, daemon=True).start()

    def run(self, step: Step, folder: str, scratch: str) -> Printed:
        name = os.path.basename(step.argv[0])
        with self._gate.admitted(), ExitStack() as stack:
            stdout, stderr = stack.enter_context(self._stream()), stack.enter_context(self._stream())
            stdin: IO[bytes] | int = subprocess.DEVNULL
            if step.stdin is not None:
                stdin = stack.enter_context(self._stream())
                stdin.write(os.fsencode(step.stdin))
                stdin.seek(0)
            if self._cancelled:
                raise Cancelled
            try:
                process = subprocess.Popen(
                    step.argv,
                    cwd=folder,
                    env={**self._environment, "TMPDIR": scratch, "XDG_CACHE_HOME": scratch},
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except OSError as error:
                raise StepFailed(f"{name} could not be started: {error.strerror}") from None
            running = _Running(time.monotonic() + self._timeout, (stdout.fileno(), stderr.fileno()))
            self._wait(process, running)
            late = time.monotonic() >= running.deadline
            if _prints_too_much(running):
                raise StepFailed(f"{name} printed over {MAX_INPUT_BYTES:,} bytes, and was stopped")
            stdout.seek(0)
            stderr.seek(0)
            output = Printed(stdout.read(), stderr.read().decode(errors="surrogateescape"))
        if not process.returncode:
            return output
        if self._cancelled:
            raise Cancelled
        if late:
            ending = f"was stopped after {self._timeout:g} seconds; raise timeout= if it needs longer"
        elif process.returncode < 0:
            ending = f"was killed by signal {-process.returncode} ({signal.strsignal(-process.returncode)})"
        else:
            ending = f"exited with status {process.returncode}"
        words = os.fsencode(output.stderr.rpartition("End of search list.\n")[2]).decode(errors="replace")
        raise StepFailed(f"{name} {ending}\n{words}".strip())

    def cancel(self) -> None:
        """Ends what runs, and starts nothing more."""
        self._cancelled = True
        self._kill_due(float("inf"))

    def close(self) -> None:
        self.cancel()
        self._closed.set()
        self._guardian.communicate()

    def _stream(self) -> IO[bytes]:
        """A file in memory. A stray grandchild could hold a pipe open for ever, and a full disk would drop the text."""
        return open(os.memfd_create(self._stream_name), "w+b")

    def _wait(self, process: "subprocess.Popen[bytes]", running: _Running) -> None:
        with self._lock:
            self._running[process.pid] = running
        self._tell_guardian(process.pid)
        try:
            # Until it is reaped, its number cannot pass to another process.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        finally:
            with self._lock:
                _kill(process.pid)
                del self._running[process.pid]
            self._tell_guardian(-process.pid)
            process.wait()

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


def _prints_too_much(running: _Running) -> bool:
    return any(os.fstat(stream).st_size > MAX_INPUT_BYTES for stream in running.streams)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
