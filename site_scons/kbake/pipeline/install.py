"""`scons install`.

DATADIR/kbake/<name>/ holds one version of a package: an archive for each arch, and below it any exports.
An archive with exports has a receipt that names them, so that they leave when it does. It names those in
`kdb_dir=` by their absolute paths.
"""

import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from kbake.archive.layout import SUFFIX
from kbake.formats.interface import Export
from kbake.model.errors import KbakeError, brief, describe_os_error
from kbake.model.package import Package, data_folder
from kbake.model.target import TargetId
from kbake.pipeline.folders import Folders
from kbake.pipeline.settings import Settings
from kbake.store.file_set import Content, is_in_place, place_files

_RECEIPT = ".exports"
_RECEIPT_LINE = re.compile(r"^([a-z-]+(?:/[^./\s][^/\s]*)+|/[^\t\n]+)(?:\t([0-9a-f]{64}))?$", re.MULTILINE)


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
        self._stage = stage
        self._staged = self._staged_path("")
        self._prefix = os.path.join(folders.root, settings.PREFIX)

    def changes(self, targets: Sequence[TargetId], exports: Sequence[Export]) -> Changes:
        files: dict[str, Content] = {}
        for target in targets:
            own = self._files_of(target, exports)
            files |= {self._staged_path(name): content for name, content in own.items()}
            installed = [os.path.join(self._final, name) for name in own]
            files[list_path(self._folders, self._package, target)] = _lines(installed)
        changed = {path: content for path, content in files.items() if not is_in_place(path, content)}
        self._refuse_others_files(targets, exports, changed)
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

    def _files_of(self, target: TargetId, exports: Sequence[Export]) -> dict[str, Content]:
        archive = self._package.archive_name(target)
        files: dict[str, str] = {}
        for export in (each for each in exports if each.archs == (target,)):
            files |= {name: f"{self._folders.dist}/{path}" for name, path in self._names_of(export).items()}
        # A shared folder may hold the very files that the package was made from. Those stay their owner's.
        there = [name for name in files if name.startswith("/") and is_in_place(self._staged_path(name), files[name])]
        ours = {path for each in self._archives() for path in self._files_with(each)} if there else set()
        files = {name: path for name, path in files.items() if name not in there or self._staged_path(name) in ours}
        lines = [f"{name}\t{_sha256(path)}" if name.startswith("/") else name for name, path in files.items()]
        receipt = {archive + _RECEIPT: _lines(lines)} if files else {}
        return {archive: f"{self._folders.archives}/{archive}", **files, **receipt}

    def _staged_path(self, name: str) -> str:
        """`name` is absolute, or relative to the package's folder."""
        return os.path.normpath(os.path.join(self._folders.root, self._stage + os.path.join(self._final, name)))

    def _names_of(self, export: Export) -> dict[str, str]:
        """Maps the name under which each of its files is installed to that file's path in the dist folder."""
        if not (place := export.place):
            return {}
        folder = os.path.normpath(os.path.join(self._prefix, place.shared)) if place.shared else place.folder
        return {f"{folder}/{os.path.basename(path)}": path for path in export.paths}

    def _refuse_others_files(
        self, targets: Sequence[TargetId], exports: Sequence[Export], changed: Collection[str]
    ) -> None:
        """A folder outside the package's own is shared with other packages, and with this one's other archs."""
        shared = {
            self._staged_path(name): export.place.variable
            for export in exports
            if export.place and export.place.shared
            for name in self._names_of(export)
        }
        if not (taken := [path for path in changed if path in shared and os.path.lexists(path)]):
            return
        archives = [name for name, arch in self._archives().items() if not arch or arch in map(str, targets)]
        for path in sorted(set(taken).difference(*map(self._files_with, archives))):
            raise KbakeError(
                f"{path} is there already, and is not from an earlier install of this package for this arch; "
                f"remove it, or name another {shared[path]}="
            )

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
        archs = {name: self._package.arch_in(name) for name in ours if self._is_as_installed(name)}
        return {name: arch if arch.partition(":")[0] in self._processors else "" for name, arch in archs.items()}

    def _is_as_installed(self, name: str) -> bool:
        """Whether a file is an archive as kbake installs it.

        It is False for a user's own file, such as a renamed copy of an archive.
        """
        if self._package.arch_in(name).partition(":")[0] in self._processors:
            return True
        from kbake.archive.container import Container  # an idle build reads no archive

        with suppress(KbakeError), closing(Container(f"{self._staged}/{name}")) as archive:
            return (
                name
                == f"{archive.manifest.package.name}-{archive.manifest.package.version}-{archive.manifest.arch}{SUFFIX}"
            )
        return False

    def _files_with(self, archive: str) -> list[str]:
        """An archive's files. It comes last itself, so that a removal that is cut short can be taken up again."""
        lines = []
        with suppress(FileNotFoundError), open(f"{self._staged}/{archive}{_RECEIPT}", "rb") as file:
            lines = _RECEIPT_LINE.findall(os.fsdecode(file.read()))
        # Outside the package's folder, a file is ours only while it has the content that we gave it. Where the receipt
        # has no hash, a kernel DB is ours, but any other DB may have been there first.
        exports = [
            name
            for name, sha256 in lines
            if not name.startswith("/")
            or (_sha256(self._staged_path(name)) == sha256 if sha256 else name.endswith(".kdb"))
        ]
        return list(filter(os.path.isfile, map(self._staged_path, (*exports, archive + _RECEIPT, archive))))


def list_path(folders: Folders, package: Package, target: TargetId) -> str:
    """The list of an arch's installed files, for `%files -f` and debian/*.install."""
    return f"{folders.build}/install/{package.name}-{target.slug}.files"


def _lines(paths: Collection[str]) -> bytes:
    return os.fsencode("".join(f"{path}\n" for path in sorted(paths)))


def _sha256(path: str) -> str:
    """The file's hash. It is empty if there is no such file, as in a dry run."""
    with suppress(OSError), open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
