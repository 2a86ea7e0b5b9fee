"""One archive. Opening reads the manifest; an index or a block is read on first use."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from kbake.archive import layout
from kbake.archive.container import Container
from kbake.archive.index import Index, StoredObject
from kbake.archive.manifest import Manifest
from kbake.model.arch import Arch
from kbake.model.arguments import PairedArg, pair_args
from kbake.model.digest import sha256
from kbake.model.launch_limits import ANY_OBJECT
from kbake.model.object_info import NVIDIA_RESERVED_LDS, EntryInfo
from kbake.model.target import TargetId

_BLOCKS_KEPT = 4
_LARGE_BLOCK_BYTES = 256 << 10
_VARIANTS_KEPT = 256
_CODES_KEPT, _LARGEST_CODE_KEPT = 64, 256 << 10

VariantKey = tuple[int, tuple[str, ...]]
"""A kernel's number and the values of its `${...}`."""


class Variant(NamedTuple):
    """All of a kernel's launch that is the same for every problem that it serves."""

    object: StoredObject
    symbol: str | None
    entry: EntryInfo
    args: tuple[PairedArg, ...] | None


class Archive:
    """What it keeps needs no lock: a race can only lose an item, and a table that is full starts again empty."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.container = Container(path)
        self.manifest = manifest = self.container.manifest
        self.name, self.version = manifest.package
        self.solvers = manifest.solvers
        with self.container.damage(layout.MANIFEST):
            self.arch = _arch(manifest)
        self._indexes: dict[str, Index] = {}
        self._variants: dict[tuple[str, VariantKey], Variant] = {}
        self._codes: dict[StoredObject, bytes] = {}
        self._blocks: tuple[tuple[str, bytes], ...] = ()
        self._begun: set[str] = set()
        """The large blocks from which an object has been read."""

    def index(self, solver: str) -> Index:
        if solver not in self._indexes:
            self._indexes[solver] = self.read_index(solver)
        return self._indexes[solver]

    def read_index(self, solver: str) -> Index:
        """Reads an index like `index`, but the archive does not keep the result.

        It suits one pass over many large solvers.
        """
        damage = partial(self.container.damage, f"the index of {solver}")
        return Index(self.container.member(self.solvers[solver].index), damage)

    def variant(self, solver: str, key: VariantKey) -> Variant:
        """The key must be one of the index's `variants`."""
        if not (variant := self._variants.get((solver, key))):
            if len(self._variants) >= _VARIANTS_KEPT:
                self._variants = {}
            variant = self._variants[solver, key] = self._read_variant(self.index(solver), key)
        return variant

    def kept_code(self, stored: StoredObject) -> bytes:
        """Gives the code like `code`, but a small object is not cut out and hashed again for each new problem."""
        if (code := self._codes.get(stored)) is None:
            code = self.code(stored)
            if len(code) <= _LARGEST_CODE_KEPT:
                if len(self._codes) >= _CODES_KEPT:
                    self._codes = {}
                self._codes[stored] = code
        return code

    def code(self, stored: StoredObject) -> bytes:
        with self.container.damage(f"the object {stored.sha256}"):
            block, offset = stored.place or self.manifest.shared_objects[stored.sha256]
            code = self._cut(block, offset, stored.size)
            if sha256(code) != stored.sha256:
                raise ValueError("its SHA-256 is not the index's")
        return code

    def objects(self) -> Iterator[tuple[StoredObject, bytes]]:
        """Every object once, in the order that unpacks each block once."""
        for solver in self.solvers:
            yield from ((each, self.code(each)) for each in self.index(solver).objects() if each.place)

    def close(self) -> None:
        self.container.close()

    def _read_variant(self, index: Index, key: VariantKey) -> Variant:
        solver = index.solver
        with self.container.damage(f"the index of {solver.name}"):
            number, symbol = index.variants[key]
            stored, info = index.object(number), index.object_info(number)
            entry, declared = info.entry(symbol) or ANY_OBJECT, solver.kernels[key[0]].args
            args = None if declared is None else tuple(pair_args(declared, entry.args, solver.arguments))
        if info.version == 1 and self.arch.target.capability:  # it may count the reserved bytes
            entry = entry._replace(lds_bytes=max(0, entry.lds_bytes - NVIDIA_RESERVED_LDS))
        return Variant(stored, symbol or (stored.entries[0] if len(stored.entries) == 1 else None), entry, args)

    def _cut(self, block: str, offset: int, size: int) -> bytes:
        """A program may want only one object of a large block, so the block is unpacked whole only for a second."""
        if block in self._begun or self.manifest.members[block].unpacked_size <= _LARGE_BLOCK_BYTES:
            return self._block(block)[offset : offset + size]
        self._begun.add(block)
        return self.container.part_of_member(block, offset, size)

    def _block(self, name: str) -> bytes:
        # The tuple is replaced, never changed, so threads need no lock.
        recent = self._blocks
        data = dict(recent).get(name) or self.container.member(name)
        self._blocks = ((name, data), *(each for each in recent if each[0] != name))[:_BLOCKS_KEPT]
        return data


def _arch(manifest: Manifest) -> Arch:
    if not manifest.num_cu:
        raise ValueError("it lists no CU count")
    return Arch(target=TargetId.parse(manifest.arch), num_cu=manifest.num_cu, **manifest.profile._asdict())
