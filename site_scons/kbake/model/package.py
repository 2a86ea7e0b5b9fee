"""What an SConstruct says of its package."""

import re
from dataclasses import dataclass

from kbake.model.errors import KbakeError, brief


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    license: str | None = None

    def __post_init__(self) -> None:
        for label, value, marks in (("name", self.name, "._+-"), ("version", self.version, "._+~-")):
            if not isinstance(value, str) or not re.fullmatch(f"[A-Za-z0-9][A-Za-z0-9{marks}]{{0,79}}", value):
                raise KbakeError(
                    f"bad package {label} {brief(value)}; give text of up to 80 letters, digits "
                    f"and {' '.join(marks)} that starts with a letter or digit"
                )
        if not isinstance(self.license, str | None):
            raise KbakeError(f"bad license {brief(self.license)}; give an SPDX expression such as 'MIT'")

    def archive_name(self, arch: object) -> str:
        return f"{self.name}-{self.version}-{arch}.kbake"
