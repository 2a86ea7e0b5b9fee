"""`scons install`.

DATADIR/kbake/<name>/ holds one version of a package: an archive for each arch, and below it any exports.
An archive with exports has a receipt that names them, so that they leave when it does.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from kbake.archive.layout import SUFFIX
from kbake.build.exports import PACKAGE_FORMATS
from kbake.build.folders import Folders
from kbake.build.settings import Settings
from kbake.export.export import Export
from kbake.model.errors import KbakeError, brief, describe_os_error
from kbake.model.package import Package, data_folder
from kbake.model.target import TargetId
from kbake.store.file_set import Content, is_in_place, place_files

_RECEIPT = ".exports"


class Changes(NamedTuple):
    """What an installation has yet to do."""

    files: Mapping[str, Content]
    superseded: Sequence[str]


class Installation:
    def __init__(
        self,
        package: Package,
        processors: Collection[str],
        folders: Folders,
        settings: Settings,
        environ: Mapping[str, str],
    ) -> None:
        """Raises if the variables name no place to install to."""
        self._package = package
        self._processors = processors
        self._folders = folders
        stage = settings.DESTDIR or environ.get("DESTDIR", "")
        data = os.path.join(settings.PREFIX, settings.DATADIR or "share")
        if not data.isprintable():
            raise KbakeError(f"cannot install into {brief(data)}; give PREFIX and DATADIR without control characters")
        if stage and not os.path.isabs(data):
            raise KbakeError(f"PREFIX={settings.PREFIX} is relative; with DESTDIR, give an absolute one such as /usr")
        self._final = os.path.normpath(os.path.join(folders.root, data, data_folder(package.name)))
        """The package's folder as its users will see it."""
        self._staged = os.path.normpath(os.path.join(folders.root, stage + self._final))

    def changes(self, targets: Sequence[TargetId], exports: Mapping[str, Sequence[Export]]) -> Changes:
        files: dict[str, Content] = {}
        for target in targets:
            own = self._files_of(target, exports)
            files |= {f"{self._staged}/{name}": content for name, content in own.items()}
            files[list_path(self._folders, self._package, target)] = _lines([f"{self._final}/{name}" for name in own])
        changed = {path: content for path, content in files.items() if not is_in_place(path, content)}
        return Changes(changed, self._superseded(targets, files))

    def apply(self, changes: Changes) -> None:
        try:
            place_files(changes.files)
            for path in changes.superseded:
                os.unlink(path)
                with suppress(OSError):
                    os.rmdir(os.path.dirname(path))
        except OSError as error:
            raise KbakeError(
                f"cannot install into {self._staged}: {describe_os_error(error)}; "
                "make room or allow writing there, or choose another place (DESTDIR=, PREFIX=)"
            ) from None

    def installed_files(self, archs: Collection[str]) -> list[str]:
        """What is installed of this version for those archs; for all, if none is named."""
        return [
            path
            for archive, arch in self._archives().items()
            if arch and (arch in archs or not archs)
            for path in self._files_with(archive)
        ]

    def _files_of(self, target: TargetId, exports: Mapping[str, Sequence[Export]]) -> dict[str, Content]:
        archive = self._package.archive_name(target)
        files: dict[str, Content] = {}
        for name in (name for name in exports if name not in PACKAGE_FORMATS):
            folder = _kdb_folder(target) if name == "kdb" else name
            for path in (export.path for export in exports[name] if export.archs == (target,)):
                files[f"{folder}/{os.path.basename(path)}"] = f"{self._folders.dist}/{path}"
        if files:
            files[archive + _RECEIPT] = _lines(files)
        return {archive: f"{self._folders.archives}/{archive}", **files}

    def _superseded(self, targets: Sequence[TargetId], files: Collection[str]) -> list[str]:
        """All of other versions, and what these archs had before and have no longer."""
        kept, dropped = set(files), list[str]()
        for archive, arch in self._archives().items():
            if arch and arch not in map(str, targets):
                kept.update(self._files_with(archive))
            else:
                dropped += self._files_with(archive)
        return [path for path in dict.fromkeys(dropped) if path not in kept]

    def _archives(self) -> dict[str, str]:
        """The package's installed archives, each with its arch if it is of this version."""
        names = sorted(os.listdir(self._staged)) if os.path.isdir(self._staged) else []
        ours = [name for name in names if name.startswith(f"{self._package.name}-") and name.endswith(SUFFIX)]
        archs = {name: self._package.arch_in(name) for name in ours}
        return {name: arch if arch.partition(":")[0] in self._processors else "" for name, arch in archs.items()}

    def _files_with(self, archive: str) -> list[str]:
        """An archive's files. It comes last itself, so that a removal that is cut short can be taken up again."""
        folder, exports = self._staged, []
        with suppress(FileNotFoundError), open(f"{folder}/{archive}{_RECEIPT}", "rb") as file:
            exports = re.findall(r"^[a-z-]+/[^/\s]+$", os.fsdecode(file.read()), re.MULTILINE)
        return list(filter(os.path.isfile, (f"{folder}/{name}" for name in (*exports, archive + _RECEIPT, archive))))


def list_path(folders: Folders, package: Package, target: TargetId) -> str:
    """The list of an arch's installed files, for `%files -f` and debian/*.install."""
    return f"{folders.build}/install/{package.name}-{target.slug}.files"


def _kdb_folder(target: TargetId) -> str:
    """Of the target features, MIOpen's file names tell only xnack+. The folder tells the rest, so no file is shared."""
    untold = target._replace(xnack="") if target.xnack == "+" else target
    return "kdb" + untold.slug.removeprefix(target.processor)


def _lines(paths: Collection[str]) -> bytes:
    return os.fsencode("".join(f"{path}\n" for path in sorted(paths)))
