"""format=deb: binary packages, put together by dpkg-deb."""

import gzip
import hashlib
import os
import re
import time
from collections.abc import Sequence
from functools import partial

from kbake.formats.distribution import (
    PackagingTool,
    checked_version,
    description,
    license_folder,
    maintainer,
    payload,
    stage,
    with_held_files,
)
from kbake.formats.interface import Export, ExportOptions, Workspace
from kbake.formats.package_metadata import PackageMetadata, describe_packages, spelled
from kbake.store.file_set import Content

# Debian Policy 12.5: a copyright file points to these licences, and does not quote them.
_COMMON_LICENSES = r"\b(Apache-2\.0|GPL-[123]|LGPL-2\.1|LGPL-[23]|GFDL-1\.[23])"


def exports(options: ExportOptions) -> list[Export]:
    given = options.package.name
    name = spelled("deb", "name", given, given.lower().replace("_", "-"), ".{2,}", "use two characters or more")
    tool = PackagingTool(options, "deb", "dpkg-deb", "dpkg")
    packages = with_held_files(describe_packages(options, name, checked_version(options, "deb")), options, "deb")
    return [
        metadata.export(f"{metadata.name}_{metadata.version}_all.deb", partial(_write, tool), tool.facts)
        for metadata in packages
    ]


def _write(
    tool: PackagingTool, metadata: PackageMetadata, inputs: Sequence[str], path: str, workspace: Workspace
) -> None:
    timestamp = metadata.timestamp()
    files = payload(metadata, inputs)
    files[f"usr/share/doc/{metadata.name}/copyright"] = _copyright(metadata)
    files[f"usr/share/doc/{metadata.name}/changelog.gz"] = _changelog(metadata, timestamp)
    size = sum(len(each) if isinstance(each, bytes) else os.path.getsize(each) for each in files.values())
    sums = "".join(f"{_md5(content)}  {name}\n" for name, content in sorted(files.items()))
    control = {
        "DEBIAN/control": _control(metadata, description(metadata), size),
        "DEBIAN/md5sums": sums.encode(),
    }
    stage(f"{workspace.scratch}/root", {**files, **control}, timestamp)
    # An archive is compressed already, and xz's bytes would depend on the number of cores.
    tool.run(workspace, ["--root-owner-group", "-Zgzip", "-z1", "--build", "root", path], workspace.scratch, timestamp)


def _control(metadata: PackageMetadata, text: Sequence[str], size: int) -> bytes:
    fields = {
        "Package": metadata.name,
        "Version": metadata.version,
        "Architecture": "all",
        "Maintainer": maintainer(metadata),
        "Installed-Size": str(-(-size // 1024)),
        "Depends": ", ".join(f"{name} (= {version})" for name, version in metadata.dependencies),
        "Section": "metapackages" if metadata.members else "libs",
        "Priority": "optional",
        "Multi-Arch": "foreign",
        "Homepage": metadata.url,
        "Description": "\n ".join([metadata.summary, *text]),
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value).encode()


def _copyright(metadata: PackageMetadata) -> bytes:
    lines = [f"The GPU kernels of {metadata.library}.", f"License: {metadata.license}"]
    lines += [f"Source: {metadata.url}"] if metadata.url else []
    if common := re.findall(_COMMON_LICENSES, metadata.license):
        lines += [f"See /usr/share/common-licenses/{name}" for name in dict.fromkeys(common)]
        lines += [f"See /{license_folder(metadata)}/{name}" for name, _ in metadata.license_texts]
    head = "".join(f"{line}\n" for line in lines).encode()
    return head if common else b"\n".join([head, *(text for _, text in metadata.license_texts)])


def _changelog(metadata: PackageMetadata, timestamp: int) -> bytes:
    weekday, month, day, clock, year = time.asctime(time.gmtime(timestamp)).split()  # in English, whatever the locale
    text = (
        f"{metadata.name} ({metadata.version}) unstable; urgency=medium\n\n  * Built by kbake.\n\n"
        f" -- {maintainer(metadata)}  {weekday}, {day:0>2} {month} {year} {clock} +0000\n"
    )
    return gzip.compress(text.encode(), 9, mtime=0)


def _md5(content: Content) -> str:
    md5 = partial(hashlib.md5, usedforsecurity=False)
    if isinstance(content, bytes):
        return md5(content).hexdigest()
    with open(content, "rb") as file:
        return hashlib.file_digest(file, md5).hexdigest()
