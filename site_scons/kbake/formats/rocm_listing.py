"""What a kernel DB or a kpack holds, and whether it is sound. The records' fields are the commands' JSON keys."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kbake.archive.inventory import ArchInventory, ObjectSummary, SolverInventory, TargetKernel, TargetSummary
from kbake.archive.manifest import SolverSummary
from kbake.backends.elf import CodeObject, read_object
from kbake.formats.rocm_file import RocmEntry, RocmFile, RocmObject
from kbake.model.digest import sha256
from kbake.model.errors import ArchiveError, KbakeError
from kbake.model.object_info import EntryInfo
from kbake.model.target import GENERIC_MEMBERS, TargetId


class ListedEntry(NamedTuple):
    name: str
    args: str | None
    arch: str
    sha256: str
    size: int
    entries: Mapping[str, EntryInfo]


class StatedPackage(NamedTuple):
    name: str | None
    version: str | None


class RocmSummary(NamedTuple):
    path: str
    size: int
    format: str
    package: StatedPackage
    archs: list[str]
    num_cu: list[int]
    entries: int
    objects: int
    object_bytes: int


class ObjectCounts(NamedTuple):
    objects: int
    not_elf: int
    """Other writers also store offload bundles, whose arch is not checked."""


def entries(file: RocmFile) -> list[ListedEntry]:
    found = [
        ListedEntry(entry.name, entry.args, entry.arch, *facts)
        for packed, facts, _ in _objects(file)
        for entry in packed.entries
    ]
    return sorted(found, key=lambda each: (each.name, each.args or "", each.arch))


def summary(file: RocmFile) -> RocmSummary:
    sizes: dict[str, int] = {}
    count = 0
    for packed in file.objects():
        sizes[sha256(packed.code)] = len(packed.code)
        count += len(packed.entries)
    return RocmSummary(
        path=file.path,
        size=os.path.getsize(file.path),
        format=file.format,
        package=StatedPackage(file.name, file.version),
        archs=file.archs,
        num_cu=[file.num_cu] if file.num_cu else [],
        entries=count,
        objects=len(sizes),
        object_bytes=sum(sizes.values()),
    )


def verify(file: RocmFile) -> ObjectCounts:
    """Raises at the first fault."""
    file.check()
    is_elf: dict[str, bool] = {}
    for packed, facts, found in _objects(file):
        is_elf[facts.sha256] = packed.code.startswith(b"\x7fELF")
        for entry in packed.entries if is_elf[facts.sha256] else ():
            if not found or not _fits(found, entry):
                fault = f"is for {found.target}, not {entry.arch}" if found else "is not a whole AMDGPU code object"
                raise ArchiveError(f"{file.path}: {entry} {fault}; fetch or build the file again")
    return ObjectCounts(len(is_elf), list(is_elf.values()).count(False))


def inventories(file: RocmFile) -> Iterator[ArchInventory]:
    """One for each arch. Each name is a problem of a partial solver, so a name that goes is lost coverage."""
    targets: dict[str, dict[str, list[TargetSummary]]] = {arch: defaultdict(list) for arch in file.archs}
    packed_bytes: Counter[tuple[str, str]] = Counter()
    for packed, facts, _ in _objects(file):
        packed_bytes[packed.entries[0].arch, packed.entries[0].group] += packed.packed_size
        for entry in packed.entries:
            target = TargetSummary({}, {"entry": str(entry)}, (), "packaged", (TargetKernel("", facts),))
            targets.setdefault(entry.arch, defaultdict(list))[entry.group].append(target)
    for arch, groups in targets.items():
        solvers = {group: SolverInventory(groups[group], _entry_name) for group in sorted(groups)}
        summaries = {name: _solver_summary(file, each, packed_bytes[arch, name]) for name, each in solvers.items()}
        # Of a file for several archs, each is given its own objects' share.
        share = sum(each.packed_bytes for each in summaries.values())
        yield ArchInventory(
            format=file.format,
            name=file.name,
            version=file.version,
            arch=f"{arch} with {file.num_cu} CUs" if file.num_cu else arch,
            size=os.path.getsize(file.path) if len(targets) == 1 else share,
            toolchain={},
            settings={},
            solvers=summaries,
            fingerprints={},
            read_solver=solvers.__getitem__,
        )


def _entry_name(target: TargetSummary, num_cu: int | None) -> str:
    return str(target.problem["entry"])


def _solver_summary(file: RocmFile, solver: SolverInventory, packed_bytes: int) -> SolverSummary:
    return SolverSummary(
        description="",
        coverage="partial",
        reason=f"a {file.format} holds only the entries that it names",
        index="",
        num_cu=(),
        targets=len(solver.targets),
        jobs=len(solver.targets),
        objects=len(solver.objects),
        object_bytes=sum(each.size for each in solver.objects.values()),
        tuned_rows=0,
        borrowed_rows=0,
        sources=(),
        packed_bytes=packed_bytes,
    )


def _objects(file: RocmFile) -> Iterator[tuple[RocmObject, ObjectSummary, CodeObject | None]]:
    """An offload bundle has a hash and a size, but no figures."""
    for packed in file.objects():
        try:
            found = read_object(packed.code)
        except KbakeError:
            found = None
        figures = found.info.entries if found else {}
        yield packed, ObjectSummary(sha256(packed.code), len(packed.code), figures), found


def _fits(found: CodeObject, entry: RocmEntry) -> bool:
    """A feature counts where both state it: a kernel DB's name does not say what its objects were built for."""
    try:
        wanted = TargetId.parse(entry.arch)
    except KbakeError:
        return False
    # Before version 4, the header's feature bits meant something else.
    stated = found.target.stated if found.version >= 4 else {}
    clash = any(wanted.stated.get(name, sign) != sign for name, sign in stated.items())
    processors = (found.target.processor, *GENERIC_MEMBERS.get(found.target.processor, ()), "unknown")
    return wanted.processor in processors and not clash
