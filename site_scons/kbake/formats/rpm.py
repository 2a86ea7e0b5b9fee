"""format=rpm: binary packages, put together by rpmbuild."""

import os
import shutil
import time
from collections.abc import Collection, Sequence
from functools import partial

from kbake.formats.distribution import (
    PackagingTool,
    archive_folder,
    checked_version,
    description,
    license_folder,
    maintainer,
    payload,
    stage,
    with_held_files,
)
from kbake.formats.interface import Export, ExportOptions, Workspace
from kbake.formats.package_metadata import PackageMetadata, describe_packages

_FIRST_CHANGELOG_DAY = 820454400  # 1996: rpm refuses an entry from before 1990, and rpmlint one from before 1995
_MACROS = {
    "_rpmfilename": "package.rpm",
    "_buildhost": "reproducible",
    "use_source_date_epoch_as_buildtime": "1",
    "clamp_mtime_to_source_date_epoch": "1",
    "source_date_epoch_from_changelog": "0",
    "_binary_payload": "w1.gzdio",  # an archive is compressed already
    "__os_install_post": "%{nil}",  # nothing is to be stripped or rewritten
}


def exports(options: ExportOptions) -> list[Export]:
    tool = PackagingTool(options, "rpm", "rpmbuild", "rpm (Debian) or rpm-build (Fedora)")
    packages = with_held_files(
        describe_packages(options, options.package.name, checked_version(options, "rpm")), options, "rpm"
    )
    return [
        metadata.export(f"{metadata.name}-{metadata.version}-1.noarch.rpm", partial(_write, tool), tool.facts)
        for metadata in packages
    ]


def _write(
    tool: PackagingTool, metadata: PackageMetadata, inputs: Sequence[str], path: str, workspace: Workspace
) -> None:
    timestamp = metadata.timestamp()
    files = payload(metadata, inputs)
    stage(
        workspace.scratch,
        {"package.spec": _spec(metadata, description(metadata), files, timestamp).encode()},
        timestamp,
    )
    os.mkdir(f"{workspace.scratch}/root")
    stage(f"{workspace.scratch}/root", files, timestamp)
    # rpmbuild expands macros in its folder's name and pastes that into shell scripts, so it is given a plain one.
    os.symlink(workspace.scratch, top := f"{workspace.plain_folder()}/top")
    macros = {"_topdir": top, "_tmppath": top, "_rpmdir": top, **_MACROS}
    defines = [f"--define={name} {value}" for name, value in macros.items()]
    tool.run(
        workspace, ["-bb", "--quiet", "--nodeps", "--target=noarch", *defines, f"{top}/package.spec"], top, timestamp
    )
    shutil.move(f"{workspace.scratch}/package.rpm", path)


def _spec(metadata: PackageMetadata, text: Sequence[str], files: Collection[str], timestamp: int) -> str:
    """The project's text stands only after a tag or a date, where it cannot begin a section."""
    tags = [
        ("Name", metadata.name),
        ("Version", metadata.version),
        ("Release", "1"),
        ("Summary", metadata.summary),
        ("License", metadata.license),
        ("URL", metadata.url),
        ("Packager", maintainer(metadata)),
        ("Group", "System/Libraries"),
        ("BuildArch", "noarch"),
        ("AutoReqProv", "no"),
        *(("Requires", f"{name} = {version}") for name, version in metadata.dependencies),
    ]
    licenses = license_folder(metadata)
    folders = {os.path.dirname(path) for path in files}
    folders |= {os.path.dirname(folder) for folder in folders & {archive_folder(metadata)}}
    weekday, month, day, _, year = time.asctime(time.gmtime(max(timestamp, _FIRST_CHANGELOG_DAY))).split()
    lines = [
        *(f"{tag}: {_literal(value)}" for tag, value in tags if value),
        "%description",
        *text,
        "%install",
        'cp -pR "%{_topdir}/root/." "%{buildroot}"',
        "%files",
        "%defattr(0644,root,root,0755)",
        *(f"%dir /{folder}" for folder in sorted(folders)),
        *(f"%license /{path}" if os.path.dirname(path) == licenses else f"/{path}" for path in files),
        "%changelog",
        f"* {weekday} {month} {day} {year} {_literal(maintainer(metadata))} - {metadata.version}-1",
        "- Built by kbake.",
    ]
    return "".join(f"{line}\n" for line in lines)


def _literal(text: str) -> str:
    """A last backslash would join two lines; rpm drops the space that is put after it."""
    return text.replace("%", "%%") + " " * text.endswith("\\")
