"""Writes the ZIP file: the same members give the same bytes."""

import json
import zipfile
from typing import IO

from kbake.archive import layout
from kbake.archive.manifest import Manifest, MemberHash
from kbake.model.errors import KbakeError
from kbake.model.record import as_plain


class ArchiveWriter:
    """Members go straight to the file, so the manifest, which lists them, comes last."""

    def __init__(self, file: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(file, "w")
        self._members: dict[str, MemberHash] = {}

    def add(self, name: str, data: bytes, sha256: str, unpacked_size: int) -> None:
        if name not in self._members:
            _check_size(name, unpacked_size, layout.MAX_MEMBER_BYTES)
            self._members[name] = MemberHash(sha256, len(data), unpacked_size)
            self._write(name, data, zipfile.ZIP_STORED)

    def finish(self, manifest: Manifest) -> None:
        tools = {name: tool.stated() for name, tool in manifest.toolchain.items()}
        solvers = {name: summary.stated() for name, summary in manifest.solvers.items()}
        fields = {**manifest._asdict(), "toolchain": tools, "solvers": solvers, "members": self._members}
        text = json.dumps(as_plain(fields), indent=1).encode() + b"\n"
        _check_size(layout.MANIFEST, len(text), layout.MAX_MANIFEST_BYTES)
        total = sum(member.unpacked_size for member in self._members.values())
        _check_size("the archive", total, layout.MAX_UNPACKED_BYTES)
        self._write(layout.MANIFEST, text, zipfile.ZIP_DEFLATED)

    def close(self) -> None:
        self._zip.close()

    def _write(self, name: str, data: bytes, method: int) -> None:
        info = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
        info.create_system, info.external_attr = 3, 0o100644 << 16
        self._zip.writestr(info, data, method)


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise KbakeError(f"{what} would unpack to {size:,} bytes, over the limit of {limit:,}; split the package")
