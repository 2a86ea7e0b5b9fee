"""What an SConstruct says of its package."""

import re
from dataclasses import dataclass

from kbake.model.errors import KbakeError, brief

_LONGEST_TEXT = 1000
_TEXTS = {
    "license": "an SPDX expression such as 'MIT'",
    "maintainer": "a name and an address such as 'Example maintainers <kernels@example.org>'",
    "summary": "a short description",
    "url": "an address such as 'https://example.org/mylib'",
}
_SHAPES = {"maintainer": r"[^<>]*[^<> ] <[^<>@ ]+@[^<>@ ]+>", "url": r"[a-z+]+://[^ ]+"}


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    license: str | None = None
    maintainer: str | None = None
    summary: str | None = None
    url: str | None = None
    license_files: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for label, value, marks in (("name", self.name, "._+-"), ("version", self.version, "._+~-")):
            if not isinstance(value, str) or not re.fullmatch(f"[A-Za-z0-9][A-Za-z0-9{marks}]{{0,79}}", value):
                raise KbakeError(
                    f"bad package {label} {brief(value)}; give text of up to 80 letters, digits "
                    f"and {' '.join(marks)} that starts with a letter or digit"
                )
        for label, wanted in _TEXTS.items():
            text = getattr(self, label)
            if text is not None and not (_is_one_line(text) and re.fullmatch(_SHAPES.get(label, ".*"), text)):
                raise KbakeError(
                    f"bad {label} {brief(text)}; give {wanted}, on one line of up to {_LONGEST_TEXT} characters"
                )

    def archive_name(self, arch: object) -> str:
        return f"{self.name}-{self.version}-{arch}.kbake"

    def arch_in(self, file_name: str) -> str:
        """What stands for the arch in the name of one of this version's archives; else nothing."""
        start, end = self.archive_name("/").split("/")
        return file_name[len(start) : -len(end)] if file_name.startswith(start) and file_name.endswith(end) else ""


def data_folder(name: str) -> str:
    """A package's folder below DATADIR."""
    return f"kbake/{name}"


def wheel_folder(name: str) -> str:
    """A package's folder below site-packages."""
    return f"kbake_packages/{name}"


def _is_one_line(text: object) -> bool:
    """A line break would start another field in every package format."""
    return isinstance(text, str) and len(text) <= _LONGEST_TEXT and text.isprintable() and bool(text.strip())
