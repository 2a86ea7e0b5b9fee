"""Summarise archives: toolchain, solvers, coverage and sizes."""

import argparse
import os
from typing import Any

from kbake.archive.listing import summary
from kbake.archive.reader import Archive
from kbake.cli.display import add_json_option, print_json, print_table, printable
from kbake.model.quantity import show_bytes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an archive, kernel DB or kpack, or a folder of them")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    from kbake.export import foreign_listing
    from kbake.export.opening import every_path, open_file

    files = [open_file(path) for path in every_path(arguments.path)]
    summaries = [summary(file) if isinstance(file, Archive) else foreign_listing.summary(file) for file in files]
    if arguments.json:
        print_json(summaries if os.path.isdir(arguments.path) else summaries[0])
        return
    for file, facts in zip(files, summaries, strict=True):
        if isinstance(file, Archive):
            with file.container.damage("its manifest"):
                _print(facts)
        else:
            _print_foreign(facts)


def _print_foreign(file: dict[str, Any]) -> None:
    print(f"{file['path']} ({show_bytes(file['size'])})")
    facts = {
        "format": file["format"],
        "package": " ".join(filter(None, file["package"].values())),
        "arch": ", ".join([*file["archs"], *(f"num_cu {count}" for count in file["num_cu"])]),
        "entries": f"{file['entries']:,}",
        "objects": f"{file['objects']:,} ({show_bytes(file['object_bytes'])})",
    }
    for name, text in facts.items():
        if text:
            print(f"  {name:11}{printable(text)}")


def _print(archive: dict[str, Any]) -> None:
    package, solvers = archive["package"], archive["solvers"]
    print(f"{archive['path']} ({show_bytes(archive['size'])})")
    print(f"  package    {package['name']} {package['version']}, licence {archive['license'] or 'not stated'}")
    print(f"  arch       {archive['arch']}, num_cu {', '.join(map(str, archive['num_cu']))}")
    tools = [tool["version"] or name for name, tool in archive["toolchain"].items()]
    print(f"  toolchain  {'; '.join(tools) or 'none'}")
    for name, value in archive["narrowed"].items():
        if value and value != "tuned":
            print(f"  narrowed   {name}={value if isinstance(value, str) else ','.join(map(str, value))}")
    counts = ("targets", "objects", "tuned_rows", "borrowed_rows")
    print_table(
        ("solver", "coverage", "targets", "objects", "tuned", "borrowed", "size", "packed"),
        (
            (
                name,
                each["coverage"],
                *map(each.get, counts),
                *map(show_bytes, (each["object_bytes"], each["packed_bytes"])),
            )
            for name, each in solvers.items()
        ),
        indent="  ",
    )
    for name, each in solvers.items():
        if each["reason"]:
            print(f"  {name}: {each['reason']}")
