"""format=wheel: a wheel of data for each arch, and one whose extras ask for them.

`wheel` and `packaging` are imported where they are used: a distribution may leave them out, and an idle build
should not wait for them.
"""

import os
import re
import shutil
import stat
import time
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from zipfile import ZIP_STORED, ZipInfo

from kbake.formats.interface import Export, ExportOptions, Workspace
from kbake.formats.package_metadata import PackageMetadata, describe_packages, spelled
from kbake.model.errors import KbakeError, brief
from kbake.model.package import wheel_folder
from kbake.model.version import python_version

_FIRST_ZIP_TIME = 315532800  # 1980
_TAG = "py3-none-any"


def exports(options: ExportOptions) -> list[Export]:
    for module in ("wheel", "packaging"):
        if not find_spec(module):
            raise KbakeError(f"format=wheel needs the Python package {module}; install it, or drop it from format=")
    from wheel import __version__  # type: ignore[import-untyped]

    given = options.package.name
    spelling = re.sub("[._-]+", "-", given.lower())
    name = spelled("wheel", "name", given, spelling, "[a-z0-9-]*[a-z0-9]", "use no +, and end with a letter or digit")
    python = "cp" + options.python_version().replace(".", "")
    found = []
    for metadata in describe_packages(options, name, _version(options.package.version)):
        tag = _TAG if python == "cp" or metadata.members else f"{python}-{python}-linux_{os.uname().machine}"
        provided = () if metadata.members or not metadata.archs else options.provided.get(metadata.archs[0], ())
        required = sorted({requirement for each in provided for requirement in each.requirements})
        held = [each for each in options.held if each.archs[0] in metadata.archs]
        files = tuple((path, each.place.folder) for each in held if each.place for path in each.paths)
        found.append(
            metadata._replace(held=files).export(
                f"{_stem(metadata)}-{tag}.whl", partial(_write, tag, required), (__version__, required)
            )
        )
    return found


def _version(given: str) -> str:
    if version := python_version(given):
        return version
    raise KbakeError(
        f"format=wheel cannot have the version {brief(given)}; give one like 1.2.0, 1.2.0rc1 or 1.2.0~20260131"
    )


def _stem(metadata: PackageMetadata) -> str:
    return f"{metadata.name.replace('-', '_')}-{metadata.version}"


def _write(
    tag: str,
    required: Sequence[str],
    metadata: PackageMetadata,
    inputs: Sequence[str],
    path: str,
    workspace: Workspace,
) -> None:
    from wheel.wheelfile import WheelFile  # type: ignore[import-untyped]

    date = time.gmtime(max(metadata.timestamp(), _FIRST_ZIP_TIME))[:6]

    class DatedWheel(WheelFile):  # type: ignore[misc]
        """Gives every member, the RECORD too, the same time and mode."""

        def writestr(self, name: str, data: bytes | str, *_: object, **__: object) -> None:
            member = ZipInfo(name, date)
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            super().writestr(member, data, ZIP_STORED)  # an archive and a kernel DB are compressed already

    made, info = f"{workspace.scratch}/{_stem(metadata)}-{tag}.whl", f"{_stem(metadata)}.dist-info"
    with DatedWheel(made, "w") as wheel:
        for folder, each in zip(["", *(folder for _, folder in metadata.held)], inputs, strict=False):
            with open(each, "rb") as file:
                wheel.writestr(
                    os.path.join(wheel_folder(metadata.library), folder, os.path.basename(each)), file.read()
                )
        for name, text in metadata.license_texts:
            wheel.writestr(f"{info}/licenses/{name}", text)
        wheel.writestr(f"{info}/METADATA", _metadata_file(metadata, required))
        is_pure = str(tag == _TAG).lower()
        wheel.writestr(
            f"{info}/WHEEL", f"Wheel-Version: 1.0\nGenerator: kbake\nRoot-Is-Purelib: {is_pure}\nTag: {tag}\n"
        )
    shutil.move(made, path)


def _metadata_file(metadata: PackageMetadata, required: Sequence[str]) -> str:
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", metadata.name),
        ("Version", metadata.version),
        ("Summary", metadata.summary),
        ("Home-page", metadata.url),
        ("Maintainer-email", metadata.maintainer),
        _license_field(metadata.license),
        *(("License-File", name) for name, _ in metadata.license_texts),
        *(("Requires-Dist", requirement) for requirement in required),
    ]
    extras = {member.removeprefix(f"{metadata.name}-"): [member] for member in metadata.members}
    for extra, members in (extras | {"all": list(metadata.members)} if extras else {}).items():
        fields.append(("Provides-Extra", extra))
        fields += [("Requires-Dist", f'{member}=={metadata.version}; extra == "{extra}"') for member in members]
    return "".join(f"{name}: {value}\n" for name, value in fields if value) + f"\n{metadata.description}\n"


def _license_field(text: str) -> tuple[str, str]:
    """An index refuses a wheel whose License-Expression is not SPDX."""
    from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

    try:
        return "License-Expression", canonicalize_license_expression(text)
    except InvalidLicenseExpression:
        return "License", text
