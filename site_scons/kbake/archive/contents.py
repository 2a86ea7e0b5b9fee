"""A solver's index, as it is written."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgpack
import zstandard

from kbake.backends.compiler import Step
from kbake.backends.portable import portable_job
from kbake.execute.result import JobResult
from kbake.model.digest import digest
from kbake.model.job import Job
from kbake.model.object_info import INFO_VERSION, ObjectInfo
from kbake.plan.plan import Plan


class PackedObject(NamedTuple):
    """An object, as packing needs it."""

    sha256: str
    size: int
    key: str
    """Where the store keeps it."""
    priority: bytes
    job: int


class Contents:
    """All of an index but where its objects lie, which depends on the solvers before it."""

    def __init__(
        self,
        plan: Plan,
        results: Sequence[JobResult],
        recipe: Callable[[Job], list[Step]],
        attachments: Mapping[str, bytes],
    ) -> None:
        pack = msgpack.Packer().pack
        jobs = [portable_job(job) for job in plan.jobs]
        recipes = [pack(recipe(job)) for job in plan.jobs]
        numbers: dict[str, int] = {}
        self.objects: list[PackedObject] = []
        for n in sorted(range(len(jobs)), key=lambda n: _likeness(jobs[n])):
            result = results[n]
            if numbers.setdefault(result.sha256, len(numbers)) == len(self.objects):
                priority = hashlib.sha256(recipes[n]).digest()
                self.objects.append(PackedObject(result.sha256, result.size, result.key, priority, n))
        objects = [numbers[result.sha256] for result in results]
        infos = [results[each.job].info for each in self.objects]
        self.prebuilt_objects = sum(info.prebuilt for info in infos)
        resources, resource_numbers = _distinct_resources(infos)
        configs = {config: n for n, config in enumerate(dict.fromkeys(each.config for each in plan.targets))}
        rows = [row for row in plan.rows if row.config in configs]
        parts = {
            "solver": plan.solver.to_index(),
            "num_cu": plan.counts,
            "configs": list(configs),
            "rows": [(row.donor, row.num_cu, row.problem, configs[row.config]) for row in rows],
            "variants": [
                (*variant, objects[job], results[job].symbol(entry)) for variant, (job, entry) in plan.variants.items()
            ],
            "objects": [
                (bytes.fromhex(each.sha256), each.size, tuple(info.entries))
                for each, info in zip(self.objects, infos, strict=True)
            ],
            "prebuilt": [number for number, info in enumerate(infos) if info.prebuilt],
            "other_target": [number for number, info in enumerate(infos) if info.other_target],
            "resources_version": INFO_VERSION,
            "resource_numbers": resource_numbers,
            # These stay packed until they are asked for. Selection needs only the first.
            "resources": pack(resources),
            "targets": pack([(configs[t.config], t.problem, t.counts, t.jobs) for t in plan.targets]),
            "jobs": pack(
                [
                    (objects[n], job.language, job.sources, job.defines, job.options, recipes[n], job.key)
                    for n, job in enumerate(jobs)
                ]
            ),
        }
        parts |= {"row_models": [row.gpu for row in rows]} if any(row.gpu for row in rows) else {}
        parts |= {"attachments": attachments} if attachments else {}
        pairs = _packed_pairs(parts)
        self.digest = digest(pairs)
        # Every solver's contents wait in memory until the archive is written, and most of each is repeated commands.
        # The result is copied, because zstandard leaves it in a buffer as large as the input.
        self._compressed_pairs = bytearray(zstandard.compress(pairs, 1))
        self._pair_count = len(parts)

    def index(self, blocks: Sequence[str], places: Mapping[str, tuple[int, int]]) -> bytes:
        """`places` has the block and offset of each object that this solver's blocks hold."""
        last = {"blocks": blocks, "places": [places.get(each.sha256) for each in self.objects]}
        header = msgpack.Packer().pack_map_header(self._pair_count + len(last))
        return b"".join([header, zstandard.decompress(self._compressed_pairs), _packed_pairs(last)])


def _packed_pairs(parts: Mapping[str, object]) -> bytes:
    """A MessagePack map without its header, so that more pairs can follow."""
    pack = msgpack.Packer().pack
    return b"".join([pack(each) for pair in parts.items() for each in pair])


def _distinct_resources(infos: Sequence[ObjectInfo]) -> tuple[list[dict[str, object]], list[int]]:
    """Each distinct description of entry points, and the number of each object's. Most objects share one."""
    resources: list[dict[str, object]] = []
    by_content: dict[object, int] = {}
    by_id: dict[int, int] = {}
    for info in {id(info): info for info in infos}.values():
        number = by_id[id(info)] = by_content.setdefault(info._replace(metadata="").identity, len(resources))
        if number == len(resources):
            resources.append({symbol: entry._asdict() for symbol, entry in info.entries.items()})
    return resources, [by_id[id(info)] for info in infos]


def _likeness(job: Job) -> tuple[tuple[str, ...], tuple[str, ...], str]:
    """Sorts like jobs next to each other, 32 before 128."""
    return (job.sources, job.options, "\0".join([value.rjust(20) for _, value in job.defines + job.details]))
