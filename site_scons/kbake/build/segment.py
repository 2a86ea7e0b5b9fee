"""A solver's part of an archive: its blocks and its index, each kept in the store once it is compressed."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from kbake.archive import blocks, layout
from kbake.archive.writer import ArchiveWriter
from kbake.build.unit import Unit
from kbake.model.digest import digest, sha256
from kbake.model.errors import KbakeError
from kbake.store.results import Store


class Segment(NamedTuple):
    members: tuple[str, ...]
    """Keys in the store: the blocks', then the index's."""
    packed_bytes: int
    lent: Mapping[str, tuple[str, int]]
    """The block and offset of each object that a later solver uses."""


class Sharing(NamedTuple):
    borrowed: Collection[str]
    """Objects that an earlier solver holds."""
    lent: Collection[str]


def segment_key(unit: Unit, sharing: Sharing) -> str:
    method = (layout.FORMAT_VERSION, blocks.METHOD, blocks.BLOCK_BYTES)
    return digest("segment", method, unit.finish().digest, sorted(sharing.borrowed), sorted(sharing.lent))


def write_segment(unit: Unit, sharing: Sharing, writer: ArchiveWriter) -> Segment:
    store, key = unit.workspace.store, segment_key(unit, sharing)
    if found := store.get(key):
        segment = Segment(*found)
        # After a miss, the members that are in already are simply offered again.
        if all(_copy(store, member, writer) for member in segment.members):
            return segment
    segment = _compress(unit, sharing, writer)
    store.put(key, segment)
    return segment


def _copy(store: Store, key: str, writer: ArchiveWriter) -> tuple[str, int] | None:
    """Adds a stored member to the archive, and gives its name and size; None if the store lacks it."""
    if not (entry := store.get(key)):
        return None
    writer.add(*entry)
    return entry[0], len(entry[1])


def _compress(unit: Unit, sharing: Sharing, writer: ArchiveWriter) -> Segment:
    store, expansion = unit.workspace.store, unit.expand()
    if not expansion.is_complete:  # the stamp was fresh, but the store has lost objects
        jobs = [job for job, result in enumerate(expansion.ledger.results) if not result]
        unit.workspace.progress.total += len(jobs)
        unit.workspace.report.fresh -= len(jobs)
        if failures := expansion.run(jobs):
            raise KbakeError("\n".join(failures))
    contents = expansion.contents
    own = [member for member in contents.members if member.sha256 not in sharing.borrowed]
    runs = list(blocks.split([member.size for member in own], [member.priority for member in own]))
    level = blocks.level_for(len(runs))

    def add(key: str, name: str | None, parts: list[bytes]) -> tuple[str, int]:
        data = blocks.compress(parts, level)
        checksum = sha256(data)
        entry = (name or layout.block_member(checksum), data, checksum, sum(map(len, parts)))
        store.put(key, entry)
        writer.add(*entry)
        return entry[0], len(data)

    keys, added = [], []
    places: dict[str, tuple[int, int]] = {}
    for run in runs:
        members = own[run.start : run.stop]
        keys.append(key := digest("block", blocks.METHOD, level, [member.sha256 for member in members]))
        added.append(_copy(store, key, writer) or add(key, None, [expansion.code(m.job) for m in members]))
        offset = 0
        for member in members:
            places[member.sha256] = (len(added) - 1, offset)
            offset += member.size
    names = [name for name, _ in added]
    index = contents.index(names, places)
    keys.append(key := digest("index", blocks.METHOD, level, sha256(index)))
    added.append(add(key, layout.index_member(unit.solver), [index]))
    lent = {each: (names[places[each][0]], places[each][1]) for each in sorted(sharing.lent)}
    return Segment(tuple(keys), sum(size for _, size in added), lent)
