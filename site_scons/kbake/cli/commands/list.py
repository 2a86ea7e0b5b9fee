"""List an archive's targets: config, CU count, objects, registers, spills and LDS."""

import argparse
from typing import Any

from kbake.archive.library import archive_paths
from kbake.archive.listing import targets
from kbake.archive.reader import Archive
from kbake.cli.display import add_json_option, pairs, print_json, print_table
from kbake.model.errors import KbakeError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="ARCHIVE")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    paths = archive_paths(arguments.path)
    if len(paths) > 1:
        raise KbakeError(f"{arguments.path} holds {len(paths)} archives; name one, such as {paths[0]}")
    found = targets(Archive(paths[0]))
    if arguments.json:
        print_json(list(found))
    else:
        header = ("solver", "config", "problem", "num_cu", "objects", "vgprs", "sgprs", "spills", "lds")
        print_table(header, map(_row, found))


def _row(target: dict[str, Any]) -> list[object]:
    """Of several entry points, the figures are the largest."""
    entries = [entry for each in target["objects"] for entry in each["entries"].values()]

    def most(*keys: str) -> int:
        return max((sum(entry[key] for key in keys) for entry in entries), default=0)

    return [
        *(target["solver"], pairs(target["config"]), pairs(target["problem"]), target["num_cu"]),
        ",".join(each["sha256"][:12] for each in target["objects"]),
        *(most("vgprs"), most("sgprs"), most("vgpr_spills", "sgpr_spills"), most("lds_bytes")),
    ]
