"""Compilers that stay running between jobs, because they take long to start.

Such a program reads one request from each line of its standard input. When it has done the work, it answers with one
line: the most memory that it has needed, in bytes. Its messages go to standard error. It fails as any other compiler
does, by ending, and it ends without a failure when its input does. Its `TMPDIR` lasts only as long as its first job.
"""

import os
import subprocess
import threading
from contextlib import suppress
from typing import IO, NamedTuple


class Resident(NamedTuple):
    command: tuple[str, ...]
    """The program's folder, and then its arguments."""
    process: "subprocess.Popen[bytes]"
    stderr: IO[bytes]

    def ask(self, request: str) -> int | None:
        """The program's answer; None if it has given none."""
        assert self.process.stdin and self.process.stdout
        self.stderr.seek(0)  # which moves the program's own position too
        self.stderr.truncate()
        with suppress(BrokenPipeError):
            self.process.stdin.write(os.fsencode(request))
            self.process.stdin.flush()
        answer = self.process.stdout.readline(32).strip()
        return int(answer) if answer.isdigit() else None

    def has_ended(self) -> bool:
        return bool(os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG))

    def close(self) -> None:
        for stream in filter(None, (self.process.stdin, self.process.stdout, self.stderr)):
            with suppress(BrokenPipeError):
                stream.close()


class IdleResidents:
    """The resident compilers that wait for a job, the longest waiting first."""

    def __init__(self) -> None:
        self._waiting: list[Resident] = []
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def add(self, resident: Resident) -> None:
        with self._lock:
            self._waiting.append(resident)

    def take(self, command: tuple[str, ...]) -> Resident | None:
        with self._lock:
            for resident in reversed(self._waiting):
                if resident.command == command:
                    self._waiting.remove(resident)
                    return resident
        return None

    def take_all_but(self, count: int) -> list[Resident]:
        with self._lock:
            cut = max(0, len(self._waiting) - count)
            taken, self._waiting = self._waiting[:cut], self._waiting[cut:]
            return taken
