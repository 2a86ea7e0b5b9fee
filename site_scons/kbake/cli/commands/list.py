"""List an archive's targets: config, CU count, objects, entry points, registers, spills and LDS."""

import argparse
from collections.abc import Iterable

from kbake.archive.listing import ListedTarget, targets
from kbake.archive.reader import Archive
from kbake.cli.opening import best_paths, open_file
from kbake.formats.rocm_listing import ListedEntry, entries
from kbake.model.display import PeakUse, add_json_option, entry_name, pairs, peak_use, print_json, print_table
from kbake.model.errors import KbakeError
from kbake.model.object_info import EntryInfo

_MOST_NAMES = 3
_LONGEST_NAME = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="ARCHIVE", help="an archive, kernel DB or kpack")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    paths = best_paths(arguments.path)
    if len(paths) > 1:
        raise KbakeError(f"{arguments.path} holds {len(paths)} archives; name one, such as {paths[0]}")
    file = open_file(paths[0])
    if arguments.json:
        print_json(list(targets(file)) if isinstance(file, Archive) else entries(file))
    elif isinstance(file, Archive):
        header = ("solver", "config", "problem", "num_cu", "objects", "entries", *PeakUse._fields)
        print_table(header, map(_target_row, targets(file)))
    else:
        last = ["args"] if file.format == "kdb" else []
        print_table(
            ("name", "arch", "object", "size", "entries", *PeakUse._fields, *last), map(_entry_row, entries(file))
        )


def _target_row(target: ListedTarget) -> list[object]:
    return [
        *(target.solver, pairs(target.config), pairs(target.problem), target.num_cu),
        ",".join(each.sha256[:12] for each in target.objects),
        _names(symbol for each in target.objects for symbol in each.entries),
        *_figures(entry for each in target.objects for entry in each.entries.values()),
    ]


def _entry_row(entry: ListedEntry) -> list[object]:
    """Arguments are quoted, because a leading space is part of a key."""
    args = [] if entry.args is None else [repr(entry.args)]
    figures = _figures(entry.entries.values())
    return [entry.name, entry.arch, entry.sha256[:12], entry.size, _names(entry.entries), *figures, *args]


def _names(symbols: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(symbols))
    more = [f"+{len(distinct) - _MOST_NAMES}"] if len(distinct) > _MOST_NAMES else []
    names = [entry_name(symbol) for symbol in distinct[:_MOST_NAMES]]
    shown = [name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..." for name in names]
    return ";".join([*shown, *more]) or "-"


def _figures(entry_points: Iterable[EntryInfo]) -> list[object]:
    return ["-" if figure is None else figure for figure in peak_use(entry_points)]
