"""Puts an archive together from the store. It compiles nothing: what the store lacks, it reports.

A solver's segment is its blocks and its index. Each is kept in the store once it is compressed, so only those of a
changed solver are made again.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from kbake.archive import blocks, layout
from kbake.archive.contents import Contents, PackedObject
from kbake.archive.manifest import Manifest
from kbake.archive.writer import ArchiveWriter
from kbake.backends.compiler import Product
from kbake.model.digest import digest, sha256
from kbake.store.results import Store


class SolverPart(NamedTuple):
    solver: str
    digest: str
    """A hash of its contents."""
    objects: bytes
    """The SHA-256s of its objects, end to end."""
    contents: Contents | None
    """The solver's contents.

    They are None where the solver has not been planned, in the hope that the store has its segment.
    """


class Segment(NamedTuple):
    key: str
    members: tuple[str, ...]
    """Keys in the store: the blocks', then the index's."""
    packed_bytes: int
    used_later: Mapping[str, tuple[str, int]]
    """The block and offset of each object that a later solver uses."""


class NotInStore(Exception):
    """Packing can be tried again once the caller has put this right."""

    def __init__(self, unplanned: Collection[str], lost_jobs: Mapping[str, Collection[int]]) -> None:
        super().__init__("the store lacks part of the archive")
        self.unplanned = unplanned
        """The solvers whose `contents` are needed."""
        self.lost_jobs = lost_jobs
        """For each solver, the jobs whose objects are missing or damaged."""


class _Member(NamedTuple):
    name: str
    data: bytes
    sha256: str
    unpacked_size: int


class _Sharing(NamedTuple):
    stored_earlier: frozenset[str] = frozenset()
    """Objects that an earlier solver holds."""
    used_later: frozenset[str] = frozenset()


def make_segments(parts: Sequence[SolverPart], store: Store) -> dict[str, Segment]:
    """Each solver's segment, compressed now unless the store has it."""
    segments: dict[str, Segment] = {}
    unplanned: list[str] = []
    lost_jobs: dict[str, list[int]] = {}
    method = (layout.FORMAT_VERSION, blocks.METHOD, blocks.BLOCK_BYTES)
    for part, sharing in zip(parts, _sharing(parts), strict=True):
        key = digest("segment", method, part.digest, sorted(sharing.stored_earlier), sorted(sharing.used_later))
        segment = store.get(key, Segment)
        if segment and all(map(store.has, segment.members)):
            segments[part.solver] = segment
        elif part.contents is None:
            unplanned.append(part.solver)
        else:
            try:
                segments[part.solver] = _compress(key, part.solver, part.contents, sharing, store)
            except NotInStore as lack:
                lost_jobs[part.solver] = list(lack.lost_jobs[part.solver])
    if unplanned or lost_jobs:
        raise NotInStore(unplanned, lost_jobs)
    return segments


def write_archive(path: str, manifest: Manifest, segments: Mapping[str, Segment], store: Store) -> None:
    """Adds to the manifest all that packing decides."""
    is_whole = True
    with open(path, "wb") as file, closing(ArchiveWriter(file)) as writer:
        for key in (key for segment in segments.values() for key in segment.members):
            if member := store.get(key, _Member):
                writer.add(*member)
            else:
                store.discard(key)
                is_whole = False
        if not is_whole:
            raise NotInStore((), {})
        solvers = {
            name: summary._replace(packed_bytes=segments[name].packed_bytes)
            for name, summary in manifest.solvers.items()
        }
        shared = {name: place for segment in segments.values() for name, place in segment.used_later.items()}
        writer.finish(manifest._replace(solvers=solvers, shared_objects=shared))


def _compress(key: str, solver: str, contents: Contents, sharing: _Sharing, store: Store) -> Segment:
    own = [each for each in contents.objects if each.sha256 not in sharing.stored_earlier]
    runs = list(blocks.split([each.size for each in own], [each.priority for each in own]))
    level = blocks.level_for(len(runs))

    def compressed(member_key: str, name: str | None, parts: Sequence[bytes]) -> _Member:
        data = blocks.compress(parts, level)
        checksum = sha256(data)
        member = _Member(name or layout.block_member(checksum), data, checksum, sum(map(len, parts)))
        store.put(member_key, member)
        return member

    keys: list[str] = []
    names: list[str] = []
    packed_bytes, lost = 0, list[int]()
    places: dict[str, tuple[int, int]] = {}
    for run in runs:
        objects = own[run.start : run.stop]
        keys.append(digest("block", blocks.METHOD, level, [each.sha256 for each in objects]))
        if not (member := store.get(keys[-1], _Member)):
            codes = [_code(each, store) for each in objects]
            if missing := [each.job for each, code in zip(objects, codes, strict=True) if not code]:
                lost += missing
                continue
            member = compressed(keys[-1], None, codes)
        offset = 0
        for each in objects:
            places[each.sha256] = (len(names), offset)
            offset += each.size
        names.append(member.name)
        packed_bytes += len(member.data)
    if lost:
        raise NotInStore((), {solver: lost})
    index = contents.index(names, places)
    keys.append(digest("index", solver, blocks.METHOD, level, sha256(index)))
    packed_bytes += len(compressed(keys[-1], layout.index_member(solver), [index]).data)
    used_later = {
        each: (names[block], offset) for each in sorted(sharing.used_later) for block, offset in [places[each]]
    }
    store.put(key, segment := Segment(key, tuple(keys), packed_bytes, used_later))
    return segment


def _code(wanted: PackedObject, store: Store) -> bytes:
    """The object's code. It is empty if the store does not have these very bytes."""
    product = store.get(wanted.key, Product)
    return product.code if product and sha256(product.code) == wanted.sha256 else b""


def _sharing(parts: Sequence[SolverPart]) -> list[_Sharing]:
    """An object is stored once, with the first solver that uses it."""
    # Most packages share nothing, which the first 8 bytes of each hash show at a fraction of the cost.
    starts = memoryview(b"".join(part.objects for part in parts)).cast("Q")[::4]
    if len(set(starts)) == len(starts):
        return [_Sharing()] * len(parts)
    used = [set(re.findall(r".{64}", part.objects.hex())) for part in parts]
    shared = {each for each, users in Counter(each for hashes in used for each in hashes).items() if users > 1}
    seen: set[str] = set()
    sharings = []
    for hashes in used:
        sharings.append(_Sharing(frozenset(hashes & seen), frozenset((hashes & shared) - seen)))
        seen |= hashes & shared
    return sharings
