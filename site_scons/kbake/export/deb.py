"""format=deb: binary packages, put together by dpkg-deb."""

import hashlib
import os
import re
import textwrap
from collections.abc import Sequence
from functools import partial

from kbake.export.distribution import Tool, license_folder, maintainer, payload, stage, system_version
from kbake.export.export import Export, Order
from kbake.export.package_metadata import Parcel, parcels, spelled
from kbake.store.file_set import Content

# Debian Policy 12.5: a copyright file points to these licences, and does not quote them.
_COMMON_LICENSES = r"\b(Apache-2\.0|GPL-[123]|LGPL-2\.1|LGPL-[23]|GFDL-1\.[23])"


def exports(order: Order) -> list[Export]:
    given = order.package.name
    name = spelled("deb", "name", given, given.lower().replace("_", "-"), ".{2,}", "use two characters or more")
    tool = Tool(order, "deb", "dpkg-deb", "dpkg")
    return [
        parcel.export(f"{parcel.name}_{parcel.version}_all.deb", partial(_write, tool), tool.facts)
        for parcel in parcels(order, name, system_version(order, "deb"))
    ]


def _write(tool: Tool, parcel: Parcel, archives: Sequence[str], path: str, scratch: str) -> None:
    moment = parcel.moment()
    files = payload(parcel, archives)
    files[f"usr/share/doc/{parcel.name}/copyright"] = _copyright(parcel)
    files[f"usr/share/doc/{parcel.name}/changelog.gz"] = _changelog(parcel, moment)
    size = sum(len(each) if isinstance(each, bytes) else os.path.getsize(each) for each in files.values())
    sums = "".join(f"{_md5(content)}  {name}\n" for name, content in sorted(files.items()))
    control = {"DEBIAN/control": _control(parcel, size), "DEBIAN/md5sums": sums.encode()}
    stage(f"{scratch}/root", {**files, **control}, moment)
    # An archive is compressed already, and xz's bytes would depend on the number of cores.
    tool.run(["--root-owner-group", "-Zgzip", "-z1", "--build", "root", path], scratch, moment)


def _control(parcel: Parcel, size: int) -> bytes:
    fields = {
        "Package": parcel.name,
        "Version": parcel.version,
        "Architecture": "all",
        "Maintainer": maintainer(parcel),
        "Installed-Size": str(-(-size // 1024)),
        "Depends": ", ".join(f"{member} (= {parcel.version})" for member in parcel.members),
        "Section": "metapackages" if parcel.members else "libs",
        "Priority": "optional",
        "Multi-Arch": "foreign",
        "Homepage": parcel.url,
        "Description": "\n ".join([parcel.summary, *textwrap.wrap(parcel.description, 72, break_on_hyphens=False)]),
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value).encode()


def _copyright(parcel: Parcel) -> bytes:
    lines = [f"The GPU kernels of {parcel.library}.", f"License: {parcel.license}"]
    lines += [f"Source: {parcel.url}"] if parcel.url else []
    if common := re.findall(_COMMON_LICENSES, parcel.license):
        lines += [f"See /usr/share/common-licenses/{name}" for name in dict.fromkeys(common)]
        lines += [f"See /{license_folder(parcel)}/{name}" for name, _ in parcel.license_texts]
    head = "".join(f"{line}\n" for line in lines).encode()
    return head if common else b"\n".join([head, *(text for _, text in parcel.license_texts)])


def _changelog(parcel: Parcel, moment: int) -> bytes:
    import gzip
    from email.utils import formatdate

    text = (
        f"{parcel.name} ({parcel.version}) unstable; urgency=medium\n\n  * Built by kbake.\n\n"
        f" -- {maintainer(parcel)}  {formatdate(moment).replace('-0000', '+0000')}\n"
    )
    return gzip.compress(text.encode(), 9, mtime=0)


def _md5(content: Content) -> str:
    md5 = partial(hashlib.md5, usedforsecurity=False)
    if isinstance(content, bytes):
        return md5(content).hexdigest()
    with open(content, "rb") as file:
        return hashlib.file_digest(file, md5).hexdigest()
