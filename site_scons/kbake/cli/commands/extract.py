"""Write each object of an archive as <sha256>.co."""

import argparse
import os

from kbake.archive.library import archive_paths
from kbake.archive.reader import Archive
from kbake.model.quantity import counted
from kbake.store.atomic import write_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="ARCHIVE")
    parser.add_argument("folder", metavar="DIR")


def run(arguments: argparse.Namespace) -> None:
    archives = [Archive(path) for path in archive_paths(arguments.path)]
    os.makedirs(arguments.folder, exist_ok=True)
    count = 0
    for archive in archives:
        for stored, code in archive.objects():
            write_file(os.path.join(arguments.folder, f"{stored.sha256}.co"), code)
            count += 1
    print(f"wrote {counted(count, 'object')} to {arguments.folder}")
