"""List an archive's targets: config, CU count, objects, registers, spills and LDS."""

import argparse
from typing import Any

from kbake.archive.listing import targets
from kbake.archive.reader import Archive
from kbake.cli.display import add_json_option, pairs, print_json, print_table
from kbake.model.errors import KbakeError
from kbake.model.record import as_plain

_FIGURES = {"vgprs": ["vgprs"], "sgprs": ["sgprs"], "spills": ["vgpr_spills", "sgpr_spills"], "lds": ["lds_bytes"]}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="ARCHIVE", help="an archive, kernel DB or kpack")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from kbake.export.foreign_listing import entries
    from kbake.export.opening import best_paths, open_file

    paths = best_paths(arguments.path)
    if len(paths) > 1:
        raise KbakeError(f"{arguments.path} holds {len(paths)} archives; name one, such as {paths[0]}")
    file = open_file(paths[0])
    found: Any = map(as_plain, targets(file)) if isinstance(file, Archive) else entries(file)
    if arguments.json:
        print_json(list(found))
    elif isinstance(file, Archive):
        print_table(("solver", "config", "problem", "num_cu", "objects", *_FIGURES), map(_target_row, found))
    else:
        last = ["args"] if file.format == "kdb" else []
        print_table(("name", "arch", "object", "size", *_FIGURES, *last), map(_entry_row, found))


def _target_row(target: dict[str, Any]) -> list[object]:
    return [
        *(target["solver"], pairs(target["config"]), pairs(target["problem"]), target["num_cu"]),
        ",".join(each["sha256"][:12] for each in target["objects"]),
        *_figures(target["objects"]),
    ]


def _entry_row(entry: dict[str, Any]) -> list[object]:
    """Arguments are quoted, because a leading space is part of a key."""
    args = [] if entry["args"] is None else [repr(entry["args"])]
    return [entry["name"], entry["arch"], entry["sha256"][:12], entry["size"], *_figures([entry]), *args]


def _figures(objects: list[dict[str, Any]]) -> list[object]:
    """Of several entry points, the figures are the largest."""
    entries = [entry for each in objects for entry in each["entries"].values()]
    return [
        max((sum(entry.get(key, 0) for key in keys) for entry in entries), default="-") for keys in _FIGURES.values()
    ]
