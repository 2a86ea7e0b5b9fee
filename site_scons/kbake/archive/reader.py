"""One archive. Opening reads the manifest; an index or a block is read on first use."""

from collections.abc import Iterator
from typing import Any

from kbake.archive import layout
from kbake.archive.container import Container
from kbake.archive.index import Index, StoredObject
from kbake.model.arch import Arch
from kbake.model.digest import sha256

_BLOCKS_KEPT = 4


class Archive:
    def __init__(self, path: str) -> None:
        self.path = path
        self.container = Container(path)
        self.manifest = manifest = self.container.manifest
        with self.container.damage(layout.MANIFEST):
            self.name = str(manifest["package"]["name"])
            self.version = str(manifest["package"]["version"])
            self.arch = Arch.from_manifest(manifest)
            self.solvers: dict[str, dict[str, Any]] = dict(manifest["solvers"])
        self._indexes: dict[str, Index] = {}
        self._blocks: tuple[tuple[str, bytes], ...] = ()

    def index(self, solver: str) -> Index:
        if solver not in self._indexes:
            with self.container.damage(f"the index of {solver}"):
                self._indexes[solver] = Index(self.container.member(self.solvers[solver]["index"]))
        return self._indexes[solver]

    def code(self, stored: StoredObject) -> bytes:
        with self.container.damage(f"the object {stored.sha256}"):
            block, offset = stored.place or self.manifest["shared_objects"][stored.sha256]
            code = self._block(block)[offset : offset + stored.size]
            if sha256(code) != stored.sha256:
                raise ValueError("its SHA-256 is not the index's")
        return code

    def objects(self) -> Iterator[tuple[StoredObject, bytes]]:
        """Every object once, in the order that unpacks each block once."""
        for solver in self.solvers:
            with self.container.damage(f"the index of {solver}"):
                stored = [each for each in self.index(solver).objects() if each.place]
            yield from ((each, self.code(each)) for each in stored)

    def close(self) -> None:
        self.container.close()

    def _block(self, name: str) -> bytes:
        # The tuple is replaced, never changed, so threads need no lock.
        recent = self._blocks
        data = dict(recent).get(name) or self.container.member(name)
        self._blocks = ((name, data), *(each for each in recent if each[0] != name))[:_BLOCKS_KEPT]
        return data
