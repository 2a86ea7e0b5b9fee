"""Parses the command line, and turns a user's mistake into one message."""

import argparse
import os
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module

import kbake
import kbake.cli.commands
from kbake.model.errors import KbakeError, describe_os_error


def main(argv: Sequence[str] | None = None) -> int:
    # Each module of `commands` is one command. A trailing underscore lets a keyword be its name.
    names = [each.name for each in pkgutil.iter_modules(kbake.cli.commands.__path__)]
    modules = {name.rstrip("_"): import_module(f"kbake.cli.commands.{name}") for name in names}
    parser = argparse.ArgumentParser(prog="kbake", description="Reads kernel archives. SCons builds them.")
    parser.add_argument("--version", action="version", version=f"kbake {kbake.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in modules.items():
        summary = str(module.__doc__).partition("\n")[0]
        module.configure(commands.add_parser(name, help=summary, description=module.__doc__))
    arguments, rest = parser.parse_known_args(argv)
    # argparse hands a `*` positional nothing that comes after an option.
    if hasattr(arguments, "problem") and not any(word.startswith("-") for word in rest):
        arguments.problem += rest
    elif rest:
        commands.choices[arguments.command].error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        status: int | None = modules[arguments.command].run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (KbakeError, OSError) as error:
        print(f"kbake: {describe_os_error(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status or 0
