"""Parses the command line, and turns a user's mistake into one message."""

import argparse
import pkgutil
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from importlib import import_module

import kbake
import kbake.cli.commands
from kbake.cli.standard_output import OutputError, StandardOutput
from kbake.libraries.registry import COMMANDS
from kbake.model.errors import KbakeError, describe_os_error
from kbake.store.atomic import WriteError

# What a shell reports of a program that SIGINT or SIGPIPE ended.
_INTERRUPTED, _READER_LEFT = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with redirect_stdout(StandardOutput(sys.stdout)) as output:
            try:
                return _run(sys.argv[1:] if argv is None else argv)
            finally:
                output.flush()
    except (KbakeError, OSError, OutputError) as error:
        if isinstance(error, OutputError) and error.reader_left:
            return _READER_LEFT
        print(f"kbake: {_describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED


def command_modules() -> dict[str, str]:
    """Each module of `commands` is one command, and libraries add others. A trailing underscore is not in a name."""
    names = [each.name for each in pkgutil.iter_modules(kbake.cli.commands.__path__)]
    return dict(sorted(({name.rstrip("_"): f"kbake.cli.commands.{name}" for name in names} | COMMANDS).items()))


def make_parser(names: Iterable[str]) -> argparse.ArgumentParser:
    """The parser for those commands. Its result has the command's `run`, and the command's `usage_error`."""
    parser = argparse.ArgumentParser(prog="kbake", description="Reads kernel archives. SCons builds them.")
    parser.add_argument("--version", action="version", version=f"kbake {kbake.__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True, metavar="COMMAND")
    modules = command_modules()
    for name in names:
        module = import_module(modules[name])
        command = commands.add_parser(name, help=str(module.__doc__).partition("\n")[0], description=module.__doc__)
        command.set_defaults(run=module.run, usage_error=command.error)
        module.configure(command)
    return parser


def _run(argv: Sequence[str]) -> int:
    # A command does not wait for the imports of the others.
    known = command_modules()
    arguments, rest = make_parser(argv[:1] if argv and argv[0] in known else known).parse_known_args(argv)
    # argparse hands a `*` positional nothing that comes after an option.
    if hasattr(arguments, "problem") and not any(word.startswith("-") for word in rest):
        arguments.problem += rest
    elif rest:
        arguments.usage_error(f"unrecognized arguments: {' '.join(rest)}")
    status: int | None = arguments.run(arguments)
    return status or 0


def _describe(error: Exception) -> str:
    if isinstance(error, WriteError):
        return error.outside_a_build
    return describe_os_error(error) if isinstance(error, OSError) else str(error)
