"""Runs compilers, each in a process group of its own, so that none of its children can stay behind."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import IO

from kbake.backends.compiler import Output, Step
from kbake.execute.memory import Gate
from kbake.model.errors import KbakeError


class StepFailed(KbakeError):
    """A program failed. The message ends with what it printed."""


class Cancelled(KbakeError):
    def __init__(self) -> None:
        super().__init__("interrupted")


class NoWorkers(KbakeError):
    """The cluster has failed, which is no fault of the job that found it out."""


class Processes:
    def __init__(self, environment: Mapping[str, str], timeout: float, gate: Gate, scratch: str) -> None:
        """`scratch` is this build's alone, and holds every run's own folder."""
        self._environment = environment
        self._timeout = timeout
        self._gate = gate
        self._lock = threading.Lock()
        self._deadlines: dict[int, float] = {}
        self._cancelled = False
        self._closed = threading.Event()
        self._guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "guardian.py"), scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        threading.Thread(target=self._enforce_deadlines, daemon=True).start()

    def run(self, step: Step, folder: str, scratch: str) -> Output:
        name = os.path.basename(step.argv[0])
        # Files, not pipes: a stray grandchild could hold a pipe open for ever.
        with self._gate.admitted(), ExitStack() as stack:
            stdout, stderr = (stack.enter_context(tempfile.TemporaryFile(dir=scratch)) for _ in range(2))
            stdin: IO[bytes] | int = subprocess.DEVNULL
            if step.stdin is not None:
                stdin = stack.enter_context(tempfile.TemporaryFile(dir=scratch))
                stdin.write(os.fsencode(step.stdin))
                stdin.seek(0)
            if self._cancelled:
                raise Cancelled
            try:
                process = subprocess.Popen(
                    step.argv,
                    cwd=folder,
                    env=self._environment,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except OSError as error:
                raise StepFailed(f"{name} could not be started: {error.strerror}") from None
            late = self._wait(process)
            stdout.seek(0)
            stderr.seek(0)
            output = Output(stdout.read(), stderr.read().decode(errors="surrogateescape"))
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

    def _wait(self, process: "subprocess.Popen[bytes]") -> bool:
        """Waits for the process, and tells whether it ran out of time."""
        deadline = time.monotonic() + self._timeout
        with self._lock:
            self._deadlines[process.pid] = deadline
        self._tell_guardian(process.pid)
        try:
            # Until it is reaped, its number cannot pass to another process.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        finally:
            with self._lock:
                _kill(process.pid)
                del self._deadlines[process.pid]
            self._tell_guardian(-process.pid)
            process.wait()
        return time.monotonic() >= deadline

    def _tell_guardian(self, number: int) -> None:
        assert self._guardian.stdin
        with suppress(BrokenPipeError, ValueError):
            self._guardian.stdin.write(b"%d\n" % number)

    def _enforce_deadlines(self) -> None:
        while not self._closed.wait(0.1):
            self._kill_due(float("inf") if self._cancelled else time.monotonic())

    def _kill_due(self, now: float) -> None:
        with self._lock:
            for group, deadline in self._deadlines.items():
                if deadline <= now:
                    _kill(group)


def _kill(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
