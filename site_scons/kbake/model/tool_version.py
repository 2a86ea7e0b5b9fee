"""A compiler or linker, as a manifest names it."""

from collections.abc import Mapping
from typing import NamedTuple


class ToolVersion(NamedTuple):
    version: str
    fingerprint: str
    """A hash of its files."""
    code_object_version: int | None = None

    def stated(self) -> Mapping[str, object]:
        """The keys that the manifest has for this tool."""
        return {name: value for name, value in self._asdict().items() if value is not None}
