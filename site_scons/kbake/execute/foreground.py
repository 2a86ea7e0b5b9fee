"""Runs the user's own command as if kbake were not in between."""

import argparse
import signal
import subprocess
from collections.abc import Mapping, Sequence

from kbake.model.errors import KbakeError, brief

_PASSED_ON = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT)  # the command gets these itself


def add_command_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", metavar="COMMAND", nargs="+", help="the program and its arguments, after --")


def run_in_foreground(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Gives its exit status as a shell would."""
    try:
        process = subprocess.Popen(command, env=variables, close_fds=False)
    except OSError as error:
        raise KbakeError(f"cannot run {brief(command[0])}: {error.strerror}; check its name and PATH") from None
    before = {each: signal.signal(each, lambda number, _: process.send_signal(number)) for each in _PASSED_ON}
    before |= {each: signal.signal(each, signal.SIG_IGN) for each in _FROM_THE_TERMINAL}
    try:
        status = process.wait()
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
    return 128 - status if status < 0 else status
