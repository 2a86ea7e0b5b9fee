"""What is known of one compiled object."""

from collections.abc import Mapping
from typing import NamedTuple


class EntryInfo(NamedTuple):
    """One entry point's use of registers and memory."""

    vgprs: int = 0
    sgprs: int = 0
    agprs: int = 0
    vgpr_spills: int = 0
    sgpr_spills: int = 0
    lds_bytes: int = 0
    scratch_bytes: int = 0

    @property
    def spills(self) -> int:
        return self.vgpr_spills + self.sgpr_spills


# The fields of `EntryInfo` that each version of the record added. A new field needs a default, and a line here.
ENTRY_FIELDS_SINCE = {
    1: ("vgprs", "sgprs", "agprs", "vgpr_spills", "sgpr_spills", "lds_bytes", "scratch_bytes"),
}
INFO_VERSION = max(ENTRY_FIELDS_SINCE)


class ObjectInfo(NamedTuple):
    entries: Mapping[str, EntryInfo]
    """By symbol, in sorted order."""
    version: int = INFO_VERSION
    """Which fields its writer knew. The others hold their defaults."""

    def agrees_with(self, other: "ObjectInfo") -> bool:
        """Whether two records say the same in the fields that both of their writers knew."""
        shared = min(self.version, other.version)
        names = [name for version, added in ENTRY_FIELDS_SINCE.items() if version <= shared for name in added]
        return list(self.entries) == list(other.entries) and all(
            getattr(entry, name) == getattr(other.entries[symbol], name)
            for symbol, entry in self.entries.items()
            for name in names
        )
