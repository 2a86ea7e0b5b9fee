"""What is known of one compiled object."""

from collections.abc import Mapping
from typing import NamedTuple

NVIDIA_RESERVED_LDS = 1024
"""The shared memory that NVIDIA's driver keeps for itself in each block. Some cubins count it as the kernel's."""


class Argument(NamedTuple):
    """Where one argument lies in a kernel's argument buffer, in bytes, and what else the compiler said of it."""

    offset: int
    size: int
    type: str = ""
    """A type of `model/arguments.py`; "null" or "scratch" for a pointer that the compiler added; or empty."""
    divisor: int = 0
    """What the code takes the value to divide by; 0 if it takes nothing for granted."""
    name: str = ""
    element: str = ""
    """What a pointer points at, as a key of `ELEMENT_BYTES` in `model/elements.py`; empty if it is not known."""
    max_bytes: int = 0
    """The largest array that the code can address through a pointer; 0 for any."""


class EntryInfo(NamedTuple):
    """One entry point's use of registers and memory, and what it asks of a launch."""

    vgprs: int = 0
    sgprs: int = 0
    agprs: int = 0
    vgpr_spills: int = 0
    sgpr_spills: int = 0
    lds_bytes: int = 0
    """Static LDS."""
    scratch_bytes: int = 0
    max_threads: int = 0
    """The largest block that the object allows; 0 if it does not say."""
    block: tuple[int, ...] = ()
    """The block that the object requires; empty if any will do."""
    shared_bytes: int = 0
    """The dynamic LDS that the compiler decided on. The code does not record it."""
    kernarg_bytes: int = 0
    """The size of the argument buffer. On AMD it includes the hidden arguments, which the runtime fills in."""
    args: tuple[Argument, ...] = ()
    """The arguments that a caller gives, in order."""
    tensor_memory: int = 0
    """The columns of NVIDIA's tensor memory that a block allocates, if the compiler reported them."""
    cluster: tuple[int, ...] = ()
    """The blocks of one cluster, by which the grid must divide; empty if it has no clusters."""
    max_grid: tuple[int, ...] = ()
    """The largest grid that the object allows; empty if it does not say."""
    lds_padding: int = 0
    """What HIP adds to the static LDS, for each OpenCL `__local` pointer: its alignment, and its own size."""
    global_scratch: int = 0
    """The bytes of global memory that each block needs behind the "scratch" argument."""
    blocks_per_program: int = 0
    """The blocks that the compiler spread each item of the grid over, as one cluster; 0 stands for 1."""
    cooperative: int = 0
    """1 if the compiler asked for a cooperative launch."""

    def blocks(self, grid: tuple[int, ...]) -> tuple[int, ...]:
        """The grid to launch for a declared one."""
        return (grid[0] * self.blocks_per_program, *grid[1:]) if grid and self.blocks_per_program else grid

    def launch_cluster(self, declared: tuple[int, ...]) -> tuple[int, ...]:
        """The cluster that the declaration or the compiler asks for; empty if neither does."""
        sizes = in_three_dimensions(declared or (self.blocks_per_program or 1,))
        return sizes if sizes != (1, 1, 1) or (declared and self.cluster) else ()

    @property
    def spills(self) -> int:
        return self.vgpr_spills + self.sgpr_spills

    @property
    def fixed_lds_bytes(self) -> int:
        """What every launch takes, before its dynamic LDS."""
        return self.lds_bytes + self.lds_padding


_BY_TRITON = ("global_scratch", "blocks_per_program", "cooperative")
# The fields of `EntryInfo` that each version of the record added. A new field needs a default, and a line here.
ENTRY_FIELDS_SINCE = {
    1: ("vgprs", "sgprs", "agprs", "vgpr_spills", "sgpr_spills", "lds_bytes", "scratch_bytes"),
    2: ("max_threads", "block", "shared_bytes", "kernarg_bytes", "args"),
    3: ("tensor_memory", "cluster", "max_grid", "lds_padding", *_BY_TRITON),
}
INFO_VERSION = max(ENTRY_FIELDS_SINCE)


class ObjectInfo(NamedTuple):
    entries: Mapping[str, EntryInfo]
    """The entry points by symbol, in sorted order."""
    version: int = INFO_VERSION
    """Which fields its writer knew. The others hold their defaults."""
    prebuilt: bool = False
    """Whether the object was given to the build, and not compiled by it."""
    other_target: bool = False
    """Whether its compiler had to make it for another target, which runs on every GPU that the build's arch does."""
    metadata: str = ""
    """What its compiler wants to be told when it loads the object. Only a provider's attachments keep that."""

    @property
    def identity(self) -> object:
        """A hashable value that is equal for equal records."""
        return (tuple(self.entries.items()), self.version, self.prebuilt, self.other_target, self.metadata)

    def entry(self, symbol: str) -> EntryInfo | None:
        """An empty symbol stands for the object's only entry point, if it has only one."""
        if not symbol and len(self.entries) == 1:
            (symbol,) = self.entries
        return self.entries.get(symbol)

    def agrees_with(self, listed: "ObjectInfo") -> bool:
        """Whether this record, which was read from the code, confirms all of a listed one that the code can show."""
        known = min(self.version, listed.version)
        names = [name for version, added in ENTRY_FIELDS_SINCE.items() if version <= known for name in added]
        return list(self.entries) == list(listed.entries) and all(
            _confirms(name, entry, listed.entries[symbol], listed.version)
            for symbol, entry in self.entries.items()
            for name in names
        )


def in_three_dimensions(sizes: tuple[int, ...]) -> tuple[int, ...]:
    return sizes + (1,) * (3 - len(sizes))


def _confirms(name: str, found: EntryInfo, listed: EntryInfo, listed_version: int) -> bool:
    if name in ("shared_bytes", "tensor_memory", *_BY_TRITON):
        return True
    if name == "block":  # a compiler may report a block that it does not write into the code
        return not found.block or in_three_dimensions(found.block) == in_three_dimensions(listed.block)
    if name == "args":
        return [(each.offset, each.size) for each in found.args] == [(each.offset, each.size) for each in listed.args]
    if name == "lds_bytes" and listed_version == 1:  # that version counted the reserved bytes
        return listed.lds_bytes - found.lds_bytes in (0, NVIDIA_RESERVED_LDS)
    return bool(getattr(found, name) == getattr(listed, name))
