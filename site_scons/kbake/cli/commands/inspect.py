"""Summarise archives: toolchain, solvers, coverage and sizes."""

import argparse
import os

from kbake.archive.listing import summary
from kbake.archive.reader import Archive
from kbake.cli.opening import every_path, open_file
from kbake.formats import rocm_listing
from kbake.model.display import add_json_option, print_json, print_table, printable
from kbake.model.quantity import counted, show_bytes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an archive, kernel DB or kpack, or a folder of them")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> None:
    files = [open_file(path) for path in every_path(arguments.path)]
    if arguments.json:
        summaries = [summary(file) if isinstance(file, Archive) else rocm_listing.summary(file) for file in files]
        print_json(summaries if os.path.isdir(arguments.path) else summaries[0])
        return
    for file in files:
        if isinstance(file, Archive):
            _print_archive(file)
        else:
            _print_rocm_file(rocm_listing.summary(file))


def _print_rocm_file(file: rocm_listing.RocmSummary) -> None:
    facts = [
        ("format", file.format),
        ("package", " ".join(filter(None, file.package))),
        ("arch", ", ".join([*file.archs, *(f"num_cu {count}" for count in file.num_cu)])),
        ("entries", f"{file.entries:,}"),
        ("objects", f"{file.objects:,} ({show_bytes(file.object_bytes)})"),
    ]
    _print_facts(file.path, facts)


def _print_archive(archive: Archive) -> None:
    manifest = archive.manifest
    tools = [tool.version or name for name, tool in manifest.toolchain.items()]
    prebuilt = [
        f"{name} ({each.prebuilt_objects:,} of {counted(each.objects, 'object')})"
        for name, each in manifest.solvers.items()
        if each.prebuilt_objects
    ]
    facts = [
        ("package", f"{archive.name} {archive.version}, licence {manifest.license or 'not stated'}"),
        ("arch", f"{manifest.arch}, num_cu {', '.join(map(str, manifest.num_cu))}"),
        ("toolchain", "; ".join(tools) or "none"),
        ("prebuilt", ", ".join(prebuilt)),
    ]
    for name, value in manifest.narrowed._asdict().items():
        if value and value != "tuned":
            facts.append(("narrowed", f"{name}={value if isinstance(value, str) else ','.join(map(str, value))}"))
    _print_facts(archive.path, facts)
    print_table(
        ("solver", "coverage", "targets", "objects", "tuned", "borrowed", "size", "packed"),
        (
            (
                *(name, each.coverage, each.targets, each.objects, each.tuned_rows, each.borrowed_rows),
                *(show_bytes(each.object_bytes), show_bytes(each.packed_bytes)),
            )
            for name, each in manifest.solvers.items()
        ),
        indent="  ",
    )
    for name, each in manifest.solvers.items():
        if each.reason:
            print(printable(f"  {name}: {each.reason}"))


def _print_facts(path: str, facts: list[tuple[str, str]]) -> None:
    print(printable(f"{path} ({show_bytes(os.path.getsize(path))})"))
    for name, text in facts:
        if text:
            print(f"  {name:11}{printable(text)}")
