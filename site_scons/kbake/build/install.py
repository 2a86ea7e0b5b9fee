"""`scons install`.

DATADIR/kbake/<name>/ holds one version of a package: an archive for each arch, and below it any exports.
An archive with exports has a receipt that names them, so that they leave when it does.
"""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from kbake.archive.layout import SUFFIX
from kbake.build.exports import PACKAGE_FORMATS
from kbake.build.pack import Pack
from kbake.build.project import Project
from kbake.export.export import Export
from kbake.model.errors import KbakeError, brief, describe_os_error
from kbake.model.package import data_folder
from kbake.model.target import TargetId
from kbake.store.file_set import Content, is_in_place, place_files

_RECEIPT = ".exports"


class Installation:
    def __init__(self, project: Project, packs: Sequence[Pack], exports: Mapping[str, Sequence[Export]]) -> None:
        self._project = project
        self._packs = packs
        self._exports = {name: each for name, each in exports.items() if name not in PACKAGE_FORMATS}

    def is_fresh(self) -> bool:
        files = self._files()
        return not self._superseded(files) and all(map(is_in_place, files, files.values()))

    def write(self) -> None:
        workspace, files = self._project.workspace, self._files()
        try:
            superseded = self._superseded(files)
            changed = {path: content for path, content in files.items() if not is_in_place(path, content)}
            place_files(changed)
            workspace.report.written += map(workspace.shown, changed)
            for path in superseded:
                os.unlink(path)
                workspace.progress.say(f"removed {workspace.shown(path)}, of an earlier install")
                with suppress(OSError):
                    os.rmdir(os.path.dirname(path))
        except OSError as error:
            raise KbakeError(
                f"cannot install into {_folders(self._project)[1]}: {describe_os_error(error)}; "
                "make room or allow writing there, or choose another place (DESTDIR=, PREFIX=)"
            ) from None

    def _files(self) -> dict[str, Content]:
        final, staged = _folders(self._project)
        files: dict[str, Content] = {}
        for pack in self._packs:
            own = self._files_of(pack)
            files |= {f"{staged}/{name}": content for name, content in own.items()}
            files[list_path(self._project, pack.arch.target)] = _lines([f"{final}/{name}" for name in own])
        return files

    def _files_of(self, pack: Pack) -> dict[str, Content]:
        target, archive = pack.arch.target, os.path.basename(pack.output.path)
        files: dict[str, Content] = {}
        for name, exports in self._exports.items():
            folder = _kdb_folder(target) if name == "kdb" else name
            for path in (export.path for export in exports if export.archs == (target,)):
                files[f"{folder}/{os.path.basename(path)}"] = f"{self._project.workspace.dist_dir}/{path}"
        if files:
            files[archive + _RECEIPT] = _lines(files)
        return {archive: pack.output.path, **files}

    def _superseded(self, files: Collection[str]) -> list[str]:
        """All of other versions, and what these archs had before and have no longer."""
        project, staged = self._project, _folders(self._project)[1]
        ours = {str(pack.arch.target) for pack in self._packs}
        kept, dropped = set(files), list[str]()
        for archive in _archives(project, staged):
            arch = project.package.arch_in(archive)
            if arch not in ours and arch.partition(":")[0] in project.profiles:
                kept.update(_belongings(staged, archive))
            else:
                dropped += _belongings(staged, archive)
        return [path for path in dict.fromkeys(dropped) if path not in kept]


def list_path(project: Project, target: TargetId) -> str:
    """The list of an arch's installed files, for `%files -f` and debian/*.install."""
    return f"{project.workspace.build_dir}/install/{project.package.name}-{target.slug}.files"


def installed_files(project: Project, archs: Collection[str]) -> list[str]:
    """What is installed of this version for those archs; for all, if none is named."""
    staged = _folders(project)[1]
    found = {archive: project.package.arch_in(archive) for archive in _archives(project, staged)}
    chosen = [
        archive
        for archive, arch in found.items()
        if arch.partition(":")[0] in project.profiles and (arch in archs or not archs)
    ]
    return [path for archive in chosen for path in _belongings(staged, archive)]


def _folders(project: Project) -> tuple[str, str]:
    """The package's folder as its users will see it, and as it is written."""
    workspace, settings = project.workspace, project.workspace.settings
    stage = settings.DESTDIR or workspace.host.get("DESTDIR", "")
    data = os.path.join(settings.PREFIX, settings.DATADIR or "share")
    if not data.isprintable():
        raise KbakeError(f"cannot install into {brief(data)}; give PREFIX and DATADIR without control characters")
    if stage and not os.path.isabs(data):
        raise KbakeError(f"PREFIX={settings.PREFIX} is relative; with DESTDIR, give an absolute one such as /usr")
    final = os.path.normpath(os.path.join(workspace.root, data, data_folder(project.package.name)))
    return final, os.path.normpath(os.path.join(workspace.root, stage + final))


def _kdb_folder(target: TargetId) -> str:
    """Of the target features, MIOpen's file names tell only xnack+. The folder tells the rest, so no file is shared."""
    untold = target._replace(xnack="") if target.xnack == "+" else target
    return "kdb" + untold.slug.removeprefix(target.processor)


def _archives(project: Project, folder: str) -> list[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [name for name in names if name.startswith(f"{project.package.name}-") and name.endswith(SUFFIX)]


def _belongings(folder: str, archive: str) -> list[str]:
    """An archive's files. It comes last itself, so that a removal that is cut short can be taken up again."""
    exports = []
    with suppress(FileNotFoundError), open(f"{folder}/{archive}{_RECEIPT}", "rb") as file:
        exports = re.findall(r"^[a-z-]+/[^/\s]+$", os.fsdecode(file.read()), re.MULTILINE)
    return list(filter(os.path.isfile, (f"{folder}/{name}" for name in (*exports, archive + _RECEIPT, archive))))


def _lines(paths: Collection[str]) -> bytes:
    return os.fsencode("".join(f"{path}\n" for path in sorted(paths)))
