"""Run a program that finds its kernels in a package, and so compiles none.

The exit status is the program's.
"""

import argparse
import shutil
from pathlib import Path

from kbake.execute.foreground import add_command_argument, run_in_foreground
from kbake.libraries.serving import private_folder, serving_variables
from kbake.model.errors import KbakeError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--strict", action="store_true", help="a kernel that is not in the package is an error")
    parser.add_argument("path", metavar="PACKAGE", help="an archive, a folder of them, or an installed package's name")
    add_command_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    folder = private_folder()
    try:
        status = run_in_foreground(
            arguments.program, serving_variables(arguments.path, folder, arguments.program, strict=arguments.strict)
        )
        for refusal in () if status else Path(folder).glob("*/refused"):  # the program has swallowed the error
            raise KbakeError(refusal.read_text())
        return status
    finally:
        shutil.rmtree(folder, ignore_errors=True)
