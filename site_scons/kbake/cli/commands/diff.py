"""Show what was added, removed or changed between two builds.

The exit status is 0 whether or not they differ, and 3 if a check that was asked for fails.
"""

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import groupby
from pkgutil import resolve_name

from kbake.archive.diff import Diff, compare
from kbake.cli.changes import ChangeLine, change_lines, growth, title
from kbake.cli.opening import READERS, inventories
from kbake.cli.regressions import GrowthLimit, Regression, excess_growth, regressions
from kbake.model.display import add_json_option, print_json, printable
from kbake.model.errors import MOST_SHOWN, KbakeError, brief, suggest

CHECK_FAILED = 3
_CHECKS = ("coverage", "tuning", "spills", "change")
_MARKS = {"added": "+", "removed": "-", "changed": "~"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="an archive, kernel DB or kpack, or a folder of them")
    parser.add_argument("new", metavar="NEW", help="the later build, in any of those forms")
    parser.add_argument(
        "--fail-on",
        metavar="LIST",
        action="append",
        default=[],
        help="any of: coverage (lost), tuning (lost), spills (new), change (any)",
    )
    parser.add_argument("--max-growth", metavar="SIZE", help="fail if an arch grows by more than 10M, 5%%, ...")
    parser.add_argument("--code", action="store_true", help="compare two kernel DBs by each key's .text section alone")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    checks = re.findall(r"[^\s,;]+", ",".join(arguments.fail_on).lower())
    if unknown := [check for check in checks if check not in _CHECKS]:
        raise KbakeError(f"--fail-on {brief(unknown[0])}: no such check; {suggest(unknown[0], _CHECKS)}")
    if arguments.code:
        return _compare_code(arguments, checks)
    limit = None if arguments.max_growth is None else GrowthLimit.parse(arguments.max_growth)
    diff = compare(inventories(arguments.old), inventories(arguments.new))
    found = regressions(diff)
    failures = [*_failures(diff, found, checks), *(map(str, excess_growth(diff, limit)) if limit else ())]
    if arguments.json:
        messages = {each.heading.replace(" ", "_"): each.messages for each in found}
        print_json({**diff._asdict(), **messages, "failures": failures})
    else:
        _print(diff, found)
    sys.stdout.flush()
    for message in _shortened(failures):
        print(printable(f"kbake: {message}"), file=sys.stderr)
    return CHECK_FAILED if failures else 0


def _compare_code(arguments: argparse.Namespace, checks: Sequence[str]) -> int:
    if arguments.max_growth or {"tuning", "spills"}.intersection(checks):
        raise KbakeError("--code compares only the code; drop it, or check only coverage and change")
    compare_code = next(resolve_name(each.code_diff) for each in READERS.values() if each.code_diff)
    diff = compare_code(arguments.old, arguments.new)
    keys = {"changed": diff.changed, "removed": diff.removed, "added": diff.added}
    if arguments.json:
        print_json(diff)
    else:
        for change, some in keys.items():
            for line in _shortened([f"{_MARKS[change]} {key.name} {key.args!r}" for key in some]):
                print(printable(line))
        print(f"{diff.same:,} with the same code, " + ", ".join(f"{len(some):,} {word}" for word, some in keys.items()))
    has_failed = ("change" in checks and any(keys.values())) or ("coverage" in checks and diff.removed)
    return CHECK_FAILED if has_failed else 0


def _failures(diff: Diff, found: Sequence[Regression], checks: Sequence[str]) -> Iterator[str]:
    yield from (f"{each.heading}: {message}" for each in found if each.check in checks for message in each.messages)
    if "change" in checks:
        yield from (f"{arch.arch} was {arch.change}" for arch in diff.archs if arch.change != "same")


def _print(diff: Diff, found: Sequence[Regression]) -> None:
    print(printable(f"{title(diff.old)} -> {title(diff.new)}: {growth(diff.old.size, diff.new.size)}"))
    for _, group in groupby(change_lines(diff), key=lambda line: (line.arch, line.solver, line.change, line.kind)):
        print(*map(printable, _shortened([_text(line) for line in group], "      ")), sep="\n")
    for each in found:
        if each.messages:
            print(f"{each.heading}:", *(printable(f"  {text}") for text in _shortened(each.messages)), sep="\n")
    if not diff.changed:
        print("no change")


def _text(line: ChangeLine) -> str:
    depth = 0 if line.kind == "arch" else 2 if line.solver and line.kind != "solver" else 1
    return f"{'  ' * depth}{_MARKS[line.change]} {line.kind} {line.subject}{': ' * bool(line.detail)}{line.detail}"


def _shortened(texts: list[str], indent: str = "") -> list[str]:
    more = len(texts) - MOST_SHOWN
    return [*texts[:MOST_SHOWN], f"{indent}... and {more:,} more; --json lists them all"] if more > 1 else texts
