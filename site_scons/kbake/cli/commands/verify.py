"""Check every hash and every object against the manifest."""

import argparse
import re
import sys
from typing import NamedTuple

from kbake.archive.reader import Archive
from kbake.cli.opening import every_path, open_file
from kbake.formats import rocm_listing
from kbake.model.display import add_json_option, print_json, printable
from kbake.model.errors import ArchiveError
from kbake.model.quantity import counted
from kbake.model.target import targets_named


class _SoundFile(NamedTuple):
    path: str
    arch: str
    objects: int
    not_elf: int | None = None
    """The number of objects that are no ELF files. It is counted only of a kernel DB or a kpack."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="an archive, kernel DB or kpack, or a folder of them")
    parser.add_argument("--arch", metavar="LIST", action="append", default=[], help="archs that must be there")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    from kbake.archive.verify import verify  # it loads jsonschema

    words = re.findall(r"[^\s,;]+", ",".join(arguments.arch))
    wanted = [str(target) for word in words for target in targets_named(word)]
    sound: list[_SoundFile] = []
    errors = []
    archs: dict[str, set[str]] = {}
    for path in every_path(arguments.path):
        try:
            file = open_file(path)
            if isinstance(file, Archive):
                arch = str(file.arch.target)
                archs.setdefault(f"{file.name} {file.version} has no archive", set()).add(arch)
                sound.append(_SoundFile(path, arch, verify(file)))
            else:
                package = " ".join(filter(None, (file.name, file.version))) or "it"
                archs.setdefault(f"{package} has no {file.format}", set()).update(filter(file.serves, wanted))
                sound.append(_SoundFile(path, ",".join(file.archs), *rocm_listing.verify(file)))
        except ArchiveError as error:
            errors.append(str(error))
    for lack, present in archs.items():
        if missing := ", ".join(arch for arch in wanted if arch not in present):
            errors.append(f"{arguments.path}: {lack} for {missing}; build it with arch=")
    if arguments.json:
        files = [{key: value for key, value in each._asdict().items() if value is not None} for each in sound]
        print_json({"ok": not errors, "archives": files, "errors": errors})
    else:
        for each in sound:
            note = f" ({each.not_elf:,} not ELF, so of unchecked arch)" if each.not_elf else ""
            print(printable(f"{each.path}: ok, {counted(each.objects, 'object')} for {each.arch}{note}"))
    for message in errors:
        print(printable(f"kbake: {message}"), file=sys.stderr)
    return 1 if errors else 0
