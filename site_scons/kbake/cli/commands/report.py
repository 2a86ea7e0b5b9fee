"""Write one HTML page on a build: coverage and tuning, what changed, spills, sizes and every target."""

import argparse
import os

from kbake.archive.diff import compare
from kbake.cli.opening import inventories
from kbake.cli.regressions import GrowthLimit
from kbake.cli.report.page import render
from kbake.model.display import printable
from kbake.model.errors import KbakeError
from kbake.store.atomic import write_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an archive, or a folder of them")
    parser.add_argument("--since", metavar="OLD", help="an earlier build to compare with")
    parser.add_argument(
        "--max-growth", metavar="SIZE", default="10%", help="flag an arch that grew by more; by default 10%%"
    )
    parser.add_argument("-o", "--output", metavar="FILE", default="report.html", help="by default report.html")


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if os.path.isdir(output) or not output.lower().endswith((".html", ".htm")):
        raise KbakeError(f"-o {output}: name a file that ends in .html")
    limit = GrowthLimit.parse(arguments.max_growth)
    archs = inventories(arguments.path)
    diff = None if arguments.since is None else compare(inventories(arguments.since), archs)
    write_file(output, render(archs, diff, limit).encode(errors="backslashreplace"))
    print(printable(f"wrote {output}"))
