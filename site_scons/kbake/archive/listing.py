"""What an archive holds, as `kbake inspect` and `kbake list` give it. The records' fields are their JSON keys."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kbake.archive.index import Index, StoredCommand
from kbake.archive.origins import target_origins
from kbake.archive.reader import Archive
from kbake.model.expression import Value
from kbake.model.naming import target_name
from kbake.model.object_info import EntryInfo


class ListedObject(NamedTuple):
    sha256: str
    size: int
    sources: tuple[str, ...]
    entries: Mapping[str, EntryInfo]
    commands: tuple[StoredCommand, ...]
    prebuilt: bool = False


class ListedTarget(NamedTuple):
    name: str
    solver: str
    config: Mapping[str, Value]
    problem: Mapping[str, Value]
    num_cu: int
    objects: list[ListedObject]
    origin: str


def summary(archive: Archive) -> dict[str, object]:
    """The manifest without its long lists."""
    manifest = archive.manifest
    return {
        "path": archive.path,
        "size": os.path.getsize(archive.path),
        **_without(manifest._asdict(), "members", "shared_objects"),
        "toolchain": {name: tool.stated() for name, tool in manifest.toolchain.items()},
        "solvers": {name: _without(each.stated(), "sources", "index") for name, each in manifest.solvers.items()},
    }


def targets(archive: Archive) -> Iterator[ListedTarget]:
    for name in archive.solvers:
        with archive.container.damage(f"the index of {name}"):
            index = archive.read_index(name)
            listed = _objects_by_job(index)
            for target, origin in zip(index.targets, target_origins(index, archive.arch), strict=True):
                config, problem = index.solver.named(target.config), index.solver.known_fields(target.problem)
                objects = [listed[job] for job in target.jobs]
                for count in target.counts:
                    label = target_name(name, archive.arch.target, count, config, problem)
                    yield ListedTarget(label, name, config, problem, count, objects, origin)


def _objects_by_job(index: Index) -> list[ListedObject]:
    objects, infos = index.objects(), index.object_infos
    return [
        ListedObject(stored.sha256, stored.size, job.sources, info.entries, index.commands(job), info.prebuilt)
        for job in index.jobs
        for stored, info in [(objects[job.object], infos[job.object])]
    ]


def _without(fields: Mapping[str, object], *names: str) -> dict[str, object]:
    return {name: value for name, value in fields.items() if name not in names}
