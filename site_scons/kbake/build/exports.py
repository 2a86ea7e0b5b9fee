"""The files that `format=` asks for besides archives."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib import import_module

from kbake.build.settings import Settings
from kbake.export.export import Export, ExportOptions
from kbake.model.arch import Arch
from kbake.model.files import refuse_placeholder
from kbake.model.package import Package
from kbake.model.target import TargetId
from kbake.store.snapshot import Snapshot

PACKAGE_FORMATS = ("deb", "rpm", "wheel")
_LARGEST_LICENSE_TEXT = 16 << 20


def declare_exports(
    package: Package,
    archs: Sequence[Arch],
    settings: Settings,
    environ: Mapping[str, str],
    snapshot: Snapshot | None,
    dbs: Mapping[TargetId, Sequence[str]] | None = None,
    miopen: str = "",
) -> dict[str, list[Export]]:
    """By format. Raises if a format lacks its tool or cannot hold these archs.

    Without a snapshot no licence file is read, and only the exports' paths and archs can be used. `dbs` has the
    names of the DBs that lie beside each arch's kernel DB.
    """
    options = ExportOptions(
        package,
        archs,
        settings.kdb_names,
        environ,
        kdb_dir=settings.kdb_dir,
        miopen=miopen,
        miopen_package=settings.miopen_package,
    )
    if snapshot and any(name in PACKAGE_FORMATS for name in settings.format):
        options = options._replace(license_texts=_license_texts(package, snapshot))
    exports: dict[str, list[Export]] = {}
    for name in sorted((name for name in settings.format if name != "kbake"), key=lambda name: name != "kdb"):
        exports[name] = import_module(f"kbake.export.{name}").exports(options._replace(dbs=dbs or {}))
        if name == "kdb":
            options = options._replace(kdb_files=_files_by_arch(exports[name]))
    return exports


def _files_by_arch(kdbs: Sequence[Export]) -> dict[TargetId, tuple[str, ...]]:
    files: dict[TargetId, tuple[str, ...]] = {}
    for kdb in kdbs:
        files[kdb.archs[0]] = tuple(dict.fromkeys((*files.get(kdb.archs[0], ()), kdb.path, *kdb.companions)))
    return files


def _license_texts(package: Package, snapshot: Snapshot) -> tuple[tuple[str, bytes], ...]:
    texts: dict[str, bytes] = {}
    for path in dict.fromkeys(package.license_files):
        text = snapshot.read(path, _LARGEST_LICENSE_TEXT)
        refuse_placeholder(path, text)
        name = re.sub(r"^\.|[^A-Za-z0-9._+-]", "_", os.path.basename(path))
        while name in texts:
            name = f"{len(texts) + 1}-{name}"
        texts[name] = text
    return tuple(texts.items())
