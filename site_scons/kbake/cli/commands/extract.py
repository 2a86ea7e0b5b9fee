"""Write each object of an archive, kernel DB or kpack as <sha256>.co."""

import argparse
import os

from kbake.archive.reader import Archive
from kbake.cli.opening import best_paths, open_file
from kbake.model.digest import sha256
from kbake.model.quantity import counted
from kbake.store.atomic import WriteError, write_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="ARCHIVE", help="an archive, kernel DB or kpack")
    parser.add_argument("folder", metavar="DIR", help="where the objects go")


def run(arguments: argparse.Namespace) -> None:
    files = [open_file(path) for path in best_paths(arguments.path)]
    try:
        os.makedirs(arguments.folder, exist_ok=True)
    except OSError as error:
        raise WriteError(arguments.folder, error) from None
    written: set[str] = set()
    for file in files:
        if isinstance(file, Archive):
            objects = ((stored.sha256, code) for stored, code in file.objects())
        else:
            objects = ((sha256(packed.code), packed.code) for packed in file.objects())
        for name, code in objects:
            if name not in written:
                write_file(os.path.join(arguments.folder, f"{name}.co"), code)
                written.add(name)
    print(f"wrote {counted(len(written), 'object')} to {arguments.folder}")
