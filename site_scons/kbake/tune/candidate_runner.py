"""Runs candidates in a child process, and replaces it after a crash or a hang.

A fault leaves a GPU context unusable, and only the end of its process stops a kernel.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from multiprocessing import Pipe
from typing import TypeVar

from kbake.archive.solution import Solution
from kbake.model.errors import KbakeError
from kbake.tune.outcome import Device, Outcome, Problem

T = TypeVar("T")

_LONGEST_WAIT = 7 * 86400  # poll() overflows at 25 days


class _Died(Exception):
    """The child ended without an answer."""


class CandidateRunner:
    def __init__(self, script: str, vendors: Collection[str], timeout: float) -> None:
        self._vendors = vendors
        self._script = script
        self._timeout = min(timeout or _LONGEST_WAIT, _LONGEST_WAIT)
        self._process: subprocess.Popen[bytes] | None = None
        self._problem: Problem | None = None

    def start(self) -> Device:
        self._connection, theirs = Pipe()
        with theirs:
            arguments = [str(theirs.fileno()), self._script, *self._vendors]
            self._process = subprocess.Popen(
                [sys.executable, "-B", "-P", "-u", "-m", "kbake.tune.child", *arguments],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                stdout=2,  # what a script or a kernel prints must not mix with the results
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        return self._set_up(None, Device, "opening the device")

    def run(self, problem: Problem, solution: Solution) -> Outcome:
        if not self._process:
            self.start()
        if problem != self._problem:
            self._set_up(problem, type(None), f"making the data for {problem}")
            self._problem = problem
        try:
            outcome = self._ask(solution, Outcome, self._timeout)
        except TimeoutError:
            outcome = Outcome("hung", detail=f"no result within {self._timeout:g} seconds (--timeout)")
        except _Died as ending:
            outcome = Outcome("crashed", detail=f"the process {ending}")
        if outcome.status in ("crashed", "hung"):
            self.close()
        return outcome

    def close(self) -> int:
        """Ends the child, if there is one, and returns its status."""
        process, self._process, self._problem = self._process, None, None
        if not process:
            return 0
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        self._connection.close()
        process.communicate()
        return process.returncode

    def _set_up(self, request: object, kind: type[T], activity: str) -> T:
        """No candidate is to blame for a failure here, and there is no time limit: a reference may be slow."""
        try:
            return self._ask(request, kind, None)
        except _Died as ending:
            raise KbakeError(f"{self._script}: the process {ending} while {activity}") from None

    def _ask(self, request: object, kind: type[T], timeout: float | None) -> T:
        try:
            if request is not None:
                self._connection.send(request)
            if not self._connection.poll(timeout):
                raise TimeoutError
            answer = self._connection.recv()
        except (EOFError, ConnectionError):
            status = self.close()
            raise _Died(f"ended with status {status}" if status >= 0 else f"got signal {-status}") from None
        if isinstance(answer, KbakeError):
            raise answer
        assert isinstance(answer, kind)
        return answer
