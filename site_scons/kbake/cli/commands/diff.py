"""Show what was added, removed or changed between two builds.

The exit status is 0 whether or not they differ, and 3 if a check that was asked for fails.
"""

import argparse
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import Any

from kbake.cli.changes import Line, growth, lines, title
from kbake.cli.display import add_json_option, print_json, printable
from kbake.model.errors import MOST_SHOWN, KbakeError, brief, suggest
from kbake.model.quantity import parse_bytes

CHECK_FAILED = 3
_CHECKS = ("coverage", "spills", "change")
_MARKS = {"added": "+", "removed": "-", "changed": "~"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="an archive, kernel DB or kpack, or a folder of them")
    parser.add_argument("new", metavar="NEW")
    parser.add_argument(
        "--fail-on",
        metavar="LIST",
        action="append",
        default=[],
        help="any of: coverage (lost), spills (new), change (any)",
    )
    parser.add_argument("--max-growth", metavar="SIZE", help="fail if an arch grows by more than 10M, 5%%, ...")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from kbake.archive.diff import compare
    from kbake.export.opening import inventories

    checks = re.findall(r"[^\s,;]+", ",".join(arguments.fail_on).lower())
    if unknown := [check for check in checks if check not in _CHECKS]:
        raise KbakeError(f"--fail-on {brief(unknown[0])}: no such check; {suggest(unknown[0], _CHECKS)}")
    allowance = None if arguments.max_growth is None else _allowance(arguments.max_growth)
    diff = compare(inventories(arguments.old), inventories(arguments.new))
    failures = list(_failures(diff, checks))
    for arch in diff["archs"]:
        old, new = arch["size"].values()
        if allowance and old and new and new - old > allowance(old):
            failures.append(f"{arch['arch']} grew past --max-growth {arguments.max_growth}: {growth(old, new)}")
    if arguments.json:
        print_json({**diff, "failures": failures})
    else:
        _print(diff)
    sys.stdout.flush()
    for message in _shortened(failures):
        print(printable(f"kbake: {message}"), file=sys.stderr)
    return CHECK_FAILED if failures else 0


def _allowance(text: str) -> Callable[[int], float]:
    """The bytes that an arch of a given size may gain."""
    if match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?%", text.strip()):
        percent = float(match[1])
        return lambda size: size * percent / 100
    try:
        count = parse_bytes(text)
    except KbakeError:
        raise KbakeError(f"--max-growth {brief(text)}: give a size such as 10M, or a share such as 2.5%") from None
    return lambda size: count


def _failures(diff: Mapping[str, Any], checks: list[str]) -> Iterator[str]:
    if "coverage" in checks:
        yield from (f"lost coverage: {each}" for each in diff["lost_coverage"])
    if "spills" in checks:
        yield from (f"new spills: {each}" for each in diff["new_spills"])
    if "change" in checks:
        yield from (f"{arch['arch']} was {arch['change']}" for arch in diff["archs"] if arch["change"] != "same")


def _print(diff: Mapping[str, Any]) -> None:
    old, new = diff["old"], diff["new"]
    print(printable(f"{title(old)} -> {title(new)}: {growth(old['size'], new['size'])}"))
    for _, group in groupby(lines(diff), key=lambda line: line[:4]):
        print(*map(printable, _shortened([_text(line) for line in group], "      ")), sep="\n")
    for heading, key in (("lost coverage", "lost_coverage"), ("new spills", "new_spills")):
        if diff[key]:
            print(f"{heading}:", *(printable(f"  {each}") for each in _shortened(diff[key])), sep="\n")
    if not diff["changed"]:
        print("no change")


def _text(line: Line) -> str:
    depth = 0 if line.kind == "arch" else 2 if line.solver and line.kind != "solver" else 1
    return f"{'  ' * depth}{_MARKS[line.change]} {line.kind} {line.subject}{': ' * bool(line.detail)}{line.detail}"


def _shortened(texts: list[str], indent: str = "") -> list[str]:
    more = len(texts) - MOST_SHOWN
    return [*texts[:MOST_SHOWN], f"{indent}... and {more:,} more; --json lists them all"] if more > 1 else texts
