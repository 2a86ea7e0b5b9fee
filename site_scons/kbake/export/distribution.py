"""What a deb and an rpm have in common: their files, their versions, and the running of their tools."""

import os
import re
import shutil
import subprocess
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import closing

from kbake.archive.reader import Archive
from kbake.export.export import ExportOptions
from kbake.export.kdb_names import own_folder
from kbake.export.owner import owner_of
from kbake.export.package_metadata import PackageMetadata, spelled
from kbake.model import miopen_use
from kbake.model.errors import KbakeError, brief
from kbake.model.package import data_folder
from kbake.model.version import system_version
from kbake.store.file_set import Content, place_files


class PackagingTool:
    """A distribution's program. It sees nothing of the user's locale, time zone, umask or settings."""

    def __init__(self, options: ExportOptions, format: str, program: str, package: str) -> None:
        path = shutil.which(program, path=options.host.get("PATH", os.defpath))
        if not path:
            raise KbakeError(
                f"format={format} needs {program}, which is not on PATH; install {package}, or drop it from format="
            )
        self._path = os.path.abspath(path)
        self._host = {name: options.host[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in options.host}
        found = os.stat(path)
        self.facts = [self._path, found.st_size, found.st_mtime_ns]

    def run(self, arguments: Sequence[str], folder: str, timestamp: int) -> None:
        fixed = {
            "LC_ALL": "C.UTF-8",
            "TZ": "UTC",
            "HOME": folder,
            "TMPDIR": folder,
            "SOURCE_DATE_EPOCH": str(timestamp),
        }
        result = subprocess.run(
            [self._path, *arguments],
            cwd=folder,
            env=self._host | fixed,
            umask=0o022,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode:
            raise KbakeError(f"{self._path} failed with status {result.returncode}:\n{result.stdout[-2000:].strip()}")


def checked_version(options: ExportOptions, format: str) -> str:
    version = options.package.version
    remedy = "start with a digit and use letters, digits and . + ~, as in 1.2.0 or 1.2.0~20260131"
    return spelled(format, "version", version, system_version(version), "[0-9][A-Za-z0-9.+~]*", remedy)


def maintainer(metadata: PackageMetadata) -> str:
    """Both formats want one. The default's address is in a domain that is reserved, so it reaches nobody."""
    return metadata.maintainer or f"{metadata.library} maintainers <nobody@example.org>"


def with_kernel_dbs(packages: Sequence[PackageMetadata], options: ExportOptions, format: str) -> list[PackageMetadata]:
    """With format=kdb, the package of an arch also holds its kernel DBs."""
    folder = os.path.normpath(os.path.join("/usr", options.kdb_dir)).lstrip("/")
    if options.kdb_files and options.kdb_dir and not re.fullmatch(r"[\w./+@~-]+", folder, re.ASCII):
        raise KbakeError(
            f"kdb_dir={brief(options.kdb_dir)} cannot be a folder of a deb or an rpm; "
            "name one below / in letters, digits and . + @ ~ _ -"
        )

    def with_files(metadata: PackageMetadata) -> PackageMetadata:
        if not (files := tuple(path for target in metadata.archs for path in options.kdb_files.get(target, ()))):
            return metadata
        own = f"{archive_folder(metadata)}/{own_folder(metadata.archs[0])}"
        needed = (
            owner_of(options.miopen, options.miopen_package, format) if options.miopen and not metadata.members else ()
        )
        return metadata._replace(kdb_files=files, kdb_folder=folder if options.kdb_dir else own, requires=needed)

    return list(map(with_files, packages))


def description(metadata: PackageMetadata, inputs: Sequence[str]) -> list[str]:
    """Its lines. MIOpen's keys differ from one build of it to the next, so it says which one was asked."""
    text = metadata.description
    for path in inputs[:1]:
        with closing(Archive(path)) as archive:
            if miopen := archive.manifest.toolchain.get(miopen_use.TOOL):
                text += f" They are for {miopen.version}, whose library has the SHA-256 {miopen.fingerprint}."
    return textwrap.wrap(text, 72, break_on_hyphens=False)


def archive_folder(metadata: PackageMetadata) -> str:
    return f"usr/share/{data_folder(metadata.library)}"


def payload(metadata: PackageMetadata, inputs: Sequence[str]) -> dict[str, Content]:
    """The files that a package installs, relative to the root. The first of `inputs` is its archive."""
    folders = [archive_folder(metadata), *[metadata.kdb_folder] * len(metadata.kdb_files)]
    files: dict[str, Content] = {
        f"{folder}/{os.path.basename(path)}": path for folder, path in zip(folders, inputs, strict=False)
    }
    return files | {f"{license_folder(metadata)}/{name}": text for name, text in metadata.license_texts}


def license_folder(metadata: PackageMetadata) -> str:
    return f"usr/share/licenses/{metadata.name}"


def stage(root: str, files: Mapping[str, Content], timestamp: int) -> None:
    """The tools only lower a time that is later than SOURCE_DATE_EPOCH, so every time is set."""
    place_files({f"{root}/{path}": content for path, content in files.items()})
    for folder, _, names in os.walk(root):
        for name in (*names, "."):
            os.utime(f"{folder}/{name}", (timestamp, timestamp))
