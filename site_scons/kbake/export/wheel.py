"""format=wheel: a wheel of data for each arch, and one whose extras ask for them."""

import os
import re
import shutil
import stat
import time
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from kbake.export.export import Export, Order
from kbake.export.package_metadata import Parcel, parcels, spelled
from kbake.model.errors import KbakeError, brief
from kbake.model.package import wheel_folder
from kbake.model.version import with_tilde

_FIRST_ZIP_TIME = 315532800  # 1980
_TAG = "py3-none-any"


def exports(order: Order) -> list[Export]:
    for module in ("wheel", "packaging"):
        if not find_spec(module):
            raise KbakeError(f"format=wheel needs the Python package {module}; install it, or drop it from format=")
    from wheel import __version__  # type: ignore[import-untyped]

    given = order.package.name
    spelling = re.sub("[._-]+", "-", given.lower())
    name = spelled("wheel", "name", given, spelling, "[a-z0-9-]*[a-z0-9]", "use no +, and end with a letter or digit")
    return [
        parcel.export(_file_name(parcel), _write, __version__)
        for parcel in parcels(order, name, _version(order.package.version))
    ]


def _version(given: str) -> str:
    """1.2~20260131 becomes 1.2a20260131."""
    from packaging.version import InvalidVersion, Version

    marked = with_tilde(given)
    try:
        version = Version(re.sub(r"~(nightly\.?)?(?=[0-9])", "a", marked).replace("~", "."))
        if version.is_prerelease or "~" not in marked:
            return str(version)
    except InvalidVersion:
        pass
    raise KbakeError(
        f"format=wheel cannot have the version {brief(given)}; give one like 1.2.0, 1.2.0rc1 or 1.2.0~20260131"
    )


def _stem(parcel: Parcel) -> str:
    return f"{parcel.name.replace('-', '_')}-{parcel.version}"


def _file_name(parcel: Parcel) -> str:
    return f"{_stem(parcel)}-{_TAG}.whl"


def _write(parcel: Parcel, archives: Sequence[str], path: str, scratch: str) -> None:
    from zipfile import ZIP_STORED, ZipInfo

    from wheel.wheelfile import WheelFile  # type: ignore[import-untyped]

    date = time.gmtime(max(parcel.moment(), _FIRST_ZIP_TIME))[:6]

    class DatedWheel(WheelFile):  # type: ignore[misc]
        """Gives every member, the RECORD too, the same time and mode."""

        def writestr(self, name: Any, data: Any, *_: Any, **__: Any) -> None:
            member = ZipInfo(name, date)
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            super().writestr(member, data, ZIP_STORED)  # an archive is compressed already

    made, info = f"{scratch}/{_file_name(parcel)}", f"{_stem(parcel)}.dist-info"
    with DatedWheel(made, "w") as wheel:
        for archive in archives:
            with open(archive, "rb") as file:
                wheel.writestr(f"{wheel_folder(parcel.library)}/{os.path.basename(archive)}", file.read())
        for name, text in parcel.license_texts:
            wheel.writestr(f"{info}/licenses/{name}", text)
        wheel.writestr(f"{info}/METADATA", _metadata(parcel))
        wheel.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nGenerator: kbake\nRoot-Is-Purelib: true\nTag: {_TAG}\n")
    shutil.move(made, path)


def _metadata(parcel: Parcel) -> str:
    fields = [
        ("Metadata-Version", "2.4"),
        ("Name", parcel.name),
        ("Version", parcel.version),
        ("Summary", parcel.summary),
        ("Home-page", parcel.url),
        ("Maintainer-email", parcel.maintainer),
        _license_field(parcel.license),
        *(("License-File", name) for name, _ in parcel.license_texts),
    ]
    extras = {member.removeprefix(f"{parcel.name}-"): [member] for member in parcel.members}
    for extra, members in (extras | {"all": list(parcel.members)} if extras else {}).items():
        fields.append(("Provides-Extra", extra))
        fields += [("Requires-Dist", f'{member}=={parcel.version}; extra == "{extra}"') for member in members]
    return "".join(f"{name}: {value}\n" for name, value in fields if value) + f"\n{parcel.description}\n"


def _license_field(text: str) -> tuple[str, str]:
    """An index refuses a wheel whose License-Expression is not SPDX."""
    from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

    try:
        return "License-Expression", canonicalize_license_expression(text)
    except InvalidLicenseExpression:
        return "License", text
