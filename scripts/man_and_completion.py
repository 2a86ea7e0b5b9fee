"""Writes the man page and the shell completions of the `kbake` command, from its argument parser.

It needs argparse-manpage and shtab. kbake does not, and neither do the files that this writes.
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import shtab
from argparse_manpage.manpage import Manpage

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "site_scons"))

import kbake
from kbake.cli.main import command_modules, make_parser

COMPLETION_PATHS = {"bash": "bash-completion/completions/kbake", "zsh": "zsh/site-functions/_kbake"}
# What the shell offers for an argument, by the word that stands for it in the usage line.
OFFERS = dict.fromkeys(("ARCHIVE", "FILE", "NEW", "OLD", "PATH"), shtab.FILE) | {"DIR": shtab.DIRECTORY}
EXIT_STATUS = (
    "0 on success, 1 after an error, 2 if the command line cannot be understood, "
    "and 3 if a check that was asked of kbake diff fails."
)


def man_page(parser: argparse.ArgumentParser) -> str:
    """Its date is that of SOURCE_DATE_EPOCH, where that is set."""
    page = Manpage(parser)
    page.source, page.manual = f"kbake {kbake.__version__}", "User Commands"
    page.description = "inspect, compare and query archives of compiled GPU kernels"
    page.add_section("exit status", "=", EXIT_STATUS)
    page.add_section("see also", "=", ".BR scons (1)")
    return str(page)


def completion(parser: argparse.ArgumentParser, shell: str) -> str:
    for argument in all_arguments(parser):
        if argument.metavar in OFFERS:
            argument.complete = OFFERS[argument.metavar]
    return shtab.complete(parser, shell) + "\n"


def all_arguments(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    """Those of the parser and of its commands. argparse has no public way to list them."""
    for argument in parser._actions:
        yield argument
        if isinstance(argument, argparse._SubParsersAction):
            for command in argument.choices.values():
                yield from all_arguments(command)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("datadir", type=Path, help="the folder to write below, such as /usr/share")
    datadir = options.parse_args().datadir
    os.environ.update(COLUMNS="80", PYTHON_COLORS="0")  # argparse fits its text to the terminal
    parser = make_parser(command_modules())
    texts = {"man/man1/kbake.1": man_page(parser)}
    texts |= {path: completion(parser, shell) for shell, path in COMPLETION_PATHS.items()}
    for path, text in texts.items():
        (datadir / path).parent.mkdir(parents=True, exist_ok=True)
        (datadir / path).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
