"""Bound a store by size or age. It is safe beside a running build."""

import argparse

from kbake.model.display import add_json_option, print_json
from kbake.model.errors import KbakeError
from kbake.model.quantity import parse_bytes, parse_seconds, show_bytes
from kbake.store.gc import collect


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="DIR", nargs="?", default="build", help="a build folder, or a cache= folder")
    parser.add_argument("--max-size", metavar="SIZE", help="keep the most recently used, up to 500M, 4G, ...")
    parser.add_argument("--max-age", metavar="AGE", help="keep what was used within 12h, 30d, ...")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    size, age = arguments.max_size, arguments.max_age
    if size is None and age is None:
        raise KbakeError("no bound is given; add --max-size, --max-age or both")
    if age is not None and age[-1:].isdigit() and age != "0":
        raise KbakeError(f"--max-age {age} has no unit; write {age}d for days, or h, m or s")
    done = collect(
        arguments.path,
        None if size is None else parse_bytes(size),
        None if age is None else parse_seconds(age),
    )
    if arguments.json:
        print_json(done._asdict())
    else:
        removed, kept = show_bytes(done.removed_bytes), show_bytes(done.kept_bytes)
        print(f"removed {done.removed:,} entries ({removed}); kept {done.kept:,} ({kept})")
