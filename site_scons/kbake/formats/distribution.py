"""What a deb and an rpm have in common: their files, their versions, and the running of their tools."""

import os
import re
import shutil
import textwrap
from collections.abc import Mapping, Sequence

from kbake.formats.interface import ExportOptions, Place, Workspace
from kbake.formats.owner import owner_of
from kbake.formats.package_metadata import PackageMetadata, spelled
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

    def run(self, workspace: Workspace, arguments: Sequence[str], folder: str, timestamp: int) -> None:
        fixed = {"LC_ALL": "C.UTF-8", "TZ": "UTC", "HOME": folder, "SOURCE_DATE_EPOCH": str(timestamp)}
        workspace.run([self._path, *arguments], folder, self._host | fixed)


def checked_version(options: ExportOptions, format: str) -> str:
    version = options.package.version
    remedy = "start with a digit and use letters, digits and . + ~, as in 1.2.0 or 1.2.0~20260131"
    return spelled(format, "version", version, system_version(version), "[0-9][A-Za-z0-9.+~]*", remedy)


def maintainer(metadata: PackageMetadata) -> str:
    """The package's maintainer.

    Both formats want one. The default's address is in a domain that is reserved, so it reaches nobody.
    """
    return metadata.maintainer or f"{metadata.library} maintainers <nobody@example.org>"


def with_held_files(packages: Sequence[PackageMetadata], options: ExportOptions, format: str) -> list[PackageMetadata]:
    """The package of an arch also holds the exports that ask for it, and says which library its kernels are for."""

    def with_files(metadata: PackageMetadata) -> PackageMetadata:
        held = [each for each in options.held if each.archs[0] in metadata.archs]
        files = {path: _folder(metadata, each.place) for each in held if each.place for path in each.paths}
        metadata = metadata._replace(held=tuple(files.items()))
        if metadata.members or not metadata.archs:
            return metadata
        tools = {tool for each in options.provided.get(metadata.archs[0], ()) for tool in each.tools.values()}
        texts = [
            f" They are for {tool.version}, whose library has the SHA-256 {tool.fingerprint}." for tool in sorted(tools)
        ]
        texts += sorted({f" {each.advice}." for each in options.provided.get(metadata.archs[0], ()) if each.advice})
        needed = dict.fromkeys(each.needs for each in held if each.needs)
        owners = [
            owner for each in needed for owner in owner_of(each, options.variables.get(each.variable, ""), format)
        ]
        return metadata._replace(description=metadata.description + "".join(texts), requires=tuple(owners))

    return list(map(with_files, packages))


def _folder(metadata: PackageMetadata, place: Place) -> str:
    """It is relative to the root."""
    if not place.shared:
        return f"{archive_folder(metadata)}/{place.folder}"
    if not re.fullmatch(
        r"[\w./+@~-]+", folder := os.path.normpath(os.path.join("/usr", place.shared)).lstrip("/"), re.ASCII
    ):
        raise KbakeError(
            f"{place.variable}={brief(place.shared)} cannot be a folder of a deb or an rpm; "
            "name one below / in letters, digits and . + @ ~ _ -"
        )
    return folder


def description(metadata: PackageMetadata) -> list[str]:
    return textwrap.wrap(metadata.description, 72, break_on_hyphens=False)


def archive_folder(metadata: PackageMetadata) -> str:
    return f"usr/share/{data_folder(metadata.library)}"


def payload(metadata: PackageMetadata, inputs: Sequence[str]) -> dict[str, Content]:
    """The files that a package installs, relative to the root. The first of `inputs` is its archive."""
    folders = [archive_folder(metadata), *(folder for _, folder in metadata.held)]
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
