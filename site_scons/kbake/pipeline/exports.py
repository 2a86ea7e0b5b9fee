"""The files that `format=` asks for besides archives."""

import os
import re
from collections.abc import Sequence
from importlib import import_module

from kbake.formats.interface import Export, ExportOptions
from kbake.libraries.registry import FORMATS
from kbake.model.files import refuse_empty_or_lfs_pointer
from kbake.model.package import Package
from kbake.store.snapshot import Snapshot

_LARGEST_LICENSE_TEXT = 16 << 20


def makes_packages(formats: Sequence[str]) -> bool:
    return any(FORMATS[name].is_package for name in formats if name in FORMATS)


def declare_exports(options: ExportOptions, snapshot: Snapshot | None = None) -> list[Export]:
    """Each comes after those that it holds. It raises if a format lacks its tool or cannot hold these archs.

    Without a snapshot no licence file is read, and only the exports' paths and archs can be used.
    """
    if snapshot and makes_packages(options.formats):
        options = options._replace(license_texts=_license_texts(options.package, snapshot))
    exports: list[Export] = []
    for format in sorted(
        (FORMATS[name] for name in options.formats if name in FORMATS), key=lambda each: each.is_package
    ):
        held = [each for each in exports if each.in_packages]
        exports += import_module(format.module).exports(options._replace(held=held))
    return exports


def _license_texts(package: Package, snapshot: Snapshot) -> tuple[tuple[str, bytes], ...]:
    texts: dict[str, bytes] = {}
    for path in dict.fromkeys(package.license_files):
        text = snapshot.read(path, _LARGEST_LICENSE_TEXT)
        refuse_empty_or_lfs_pointer(path, text)
        name = re.sub(r"^\.|[^A-Za-z0-9._+-]", "_", os.path.basename(path))
        while name in texts:
            name = f"{len(texts) + 1}-{name}"
        texts[name] = text
    return tuple(texts.items())
