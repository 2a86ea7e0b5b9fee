"""A script that outlives a killed build just long enough to end its compilers and remove its temporary folder.

It reads a process group's number when one starts, and its negative when it has ended. A compiler that started
too late to be announced is known by its output, which goes to a file in memory with the name of that folder, whose
path is the one argument.
"""

import os
import select
import signal
import sys
from contextlib import suppress

_PIPE_BYTES, _PAUSE_MS = 65536, 50


def main() -> None:
    groups: set[int] = set()
    rest, closing = b"", select.poll()
    closing.register(0, select.POLLHUP)
    while data := os.read(0, _PIPE_BYTES):
        *lines, rest = (rest + data).split(b"\n")
        for number in map(int, lines):
            if number > 0:
                groups.add(number)
            else:
                groups.discard(-number)
        closing.poll(_PAUSE_MS)  # waking for each line would cost the build a switch of processes
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/2").startswith(f"/memfd:{os.path.basename(sys.argv[1])}"):
                groups.add(os.getpgid(int(pid)))
    for group in groups:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    if os.path.isdir(sys.argv[1]):
        import shutil  # most builds have no such folder

        shutil.rmtree(sys.argv[1], ignore_errors=True)


if __name__ == "__main__":
    main()
