"""Run a program on a real GPU, and note the Triton kernels that it uses and the autotuner's winners.

The exit status is the program's. What it has used is kept even if it fails.
"""

import argparse
import fcntl
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from kbake.execute.foreground import add_command_argument, run_in_foreground
from kbake.libraries.triton.inside import live
from kbake.libraries.triton.recordings import Recording, merged, parse
from kbake.model.errors import KbakeError
from kbake.model.quantity import counted
from kbake.store.atomic import WriteError, write_file
from kbake.worker.starting import startup_variables


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the recording to write, or to add to")
    add_command_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    path = os.path.realpath(arguments.output)
    _read(path)  # so that a file of another kind is refused before the program runs
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        tempfile.TemporaryFile(dir=os.path.dirname(path)).close()
    except OSError as error:
        raise WriteError(path, error) from None
    with tempfile.NamedTemporaryFile(prefix="kbake-record-") as log:
        variables = {**os.environ, **startup_variables(f"{live.__name__}=start", os.environ), live.VARIABLE: log.name}
        status = run_in_foreground(arguments.program, variables)
        new = merged([parse(log.name, log.read())])
    if not new.kernels:
        raise KbakeError(f"the program launched no Triton kernel, and ended with status {status}; nothing is written")
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # the file itself is replaced, so it cannot hold the lock
        write_file(path, merged([_read(path), new]).text().encode())
    finally:
        os.close(folder)
    counts = f"{counted(len(set(map(str, new.kernels))), 'kernel')} and {counted(len(new.winners), 'winner')}"
    print(f"kbake: noted {counts} in {arguments.output}", file=sys.stderr)
    return status


def _read(path: str) -> Recording:
    with suppress(FileNotFoundError):
        return parse(path, Path(path).read_bytes())
    return Recording([], [])
