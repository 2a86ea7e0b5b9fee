"""One archive. Opening reads the manifest; an index or a block is read on first use."""

from collections.abc import Iterator
from functools import partial

from kbake.archive import layout
from kbake.archive.container import Container
from kbake.archive.index import Index, StoredObject
from kbake.archive.manifest import Manifest
from kbake.model.arch import Arch
from kbake.model.digest import sha256
from kbake.model.target import TargetId

_BLOCKS_KEPT = 4
_LARGE_BLOCK_BYTES = 256 << 10


class Archive:
    def __init__(self, path: str) -> None:
        self.path = path
        self.container = Container(path)
        self.manifest = manifest = self.container.manifest
        self.name, self.version = manifest.package
        self.solvers = manifest.solvers
        with self.container.damage(layout.MANIFEST):
            self.arch = _arch(manifest)
        self._indexes: dict[str, Index] = {}
        self._blocks: tuple[tuple[str, bytes], ...] = ()
        self._begun: set[str] = set()
        """The large blocks from which an object has been read."""

    def index(self, solver: str) -> Index:
        if solver not in self._indexes:
            self._indexes[solver] = self.read_index(solver)
        return self._indexes[solver]

    def read_index(self, solver: str) -> Index:
        """Like `index`, but the archive does not keep the result. It suits one pass over many large solvers."""
        damage = partial(self.container.damage, f"the index of {solver}")
        return Index(self.container.member(self.solvers[solver].index), damage)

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
