"""Check every hash and every object against the manifest."""

import argparse
import re
import sys
from typing import Any

from kbake.archive.library import archive_paths
from kbake.archive.reader import Archive
from kbake.cli.display import add_json_option, print_json
from kbake.model.errors import ArchiveError
from kbake.model.quantity import counted
from kbake.model.target import TargetId


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an archive, or a folder of them")
    parser.add_argument("--arch", metavar="LIST", action="append", default=[], help="archs that must be there")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from kbake.archive.verify import verify

    wanted = [str(TargetId.parse(word)) for word in re.findall(r"[^\s,;]+", ",".join(arguments.arch))]
    sound: list[dict[str, Any]] = []
    errors = []
    archs: dict[str, set[str]] = {}
    for path in archive_paths(arguments.path):
        try:
            archive = Archive(path)
            archs.setdefault(f"{archive.name} {archive.version}", set()).add(str(archive.arch.target))
            sound.append({"path": path, "arch": str(archive.arch.target), "objects": verify(archive)})
        except ArchiveError as error:
            errors.append(str(error))
    for package, present in archs.items():
        if missing := ", ".join(arch for arch in wanted if arch not in present):
            errors.append(f"{arguments.path}: {package} has no archive for {missing}; build it with arch=")
    if arguments.json:
        print_json({"ok": not errors, "archives": sound, "errors": errors})
    else:
        for each in sound:
            print(f"{each['path']}: ok, {counted(each['objects'], 'object')} for {each['arch']}")
    for message in errors:
        print(f"kbake: {message}", file=sys.stderr)
    return 1 if errors else 0
