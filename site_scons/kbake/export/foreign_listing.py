"""What a kernel DB or a kpack holds, and whether it is sound."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from kbake.archive.inventory import Built, Holdings, Inventory, Slot
from kbake.backends.elf import CodeObject, read_object
from kbake.export.foreign import Entry, Foreign, Payload
from kbake.model.digest import sha256
from kbake.model.errors import ArchiveError, KbakeError
from kbake.model.target import TargetId


def entries(file: Foreign) -> list[dict[str, Any]]:
    found = [
        {"name": entry.name, "args": entry.args, "arch": entry.arch, **built._asdict()}
        for payload, built, _ in _objects(file)
        for entry in payload.entries
    ]
    return sorted(found, key=lambda each: (each["name"], each["args"] or "", each["arch"]))


def summary(file: Foreign) -> dict[str, Any]:
    sizes: dict[str, int] = {}
    count = 0
    for payload in file.payloads():
        sizes[sha256(payload.code)] = len(payload.code)
        count += len(payload.entries)
    return {
        "path": file.path,
        "size": os.path.getsize(file.path),
        "format": file.format,
        "package": {"name": file.name, "version": file.version},
        "archs": file.archs,
        "num_cu": [file.num_cu] if file.num_cu else [],
        "entries": count,
        "objects": len(sizes),
        "object_bytes": sum(sizes.values()),
    }


def verify(file: Foreign) -> tuple[int, int]:
    """Raises at the first fault; else returns the number of objects, and of those that are not ELF files."""
    file.check()
    is_elf: dict[str, bool] = {}
    for payload, built, found in _objects(file):
        is_elf[built.sha256] = payload.code.startswith(b"\x7fELF")
        for entry in payload.entries if is_elf[built.sha256] else ():
            if not found or not _fits(found, entry):
                fault = f"is for {found.target}, not {entry.arch}" if found else "is not a whole AMDGPU code object"
                raise ArchiveError(f"{file.path}: {entry} {fault}; fetch or build the file again")
    return len(is_elf), list(is_elf.values()).count(False)


def inventories(file: Foreign) -> Iterator[Inventory]:
    """One for each arch. Each name is a problem of a partial solver, so a name that goes is lost coverage."""
    slots: dict[str, dict[str, dict[Slot, Built]]] = {arch: defaultdict(dict) for arch in file.archs}
    packed: dict[tuple[str, str], int] = defaultdict(int)
    for payload, built, _ in _objects(file):
        packed[payload.entries[0].arch, payload.entries[0].group] += payload.packed_size
        for entry in payload.entries:
            slot = Slot((), (("entry", str(entry)),), None, "", 0)
            slots.setdefault(entry.arch, defaultdict(dict))[entry.group][slot] = built
    for arch, groups in slots.items():
        held = {group: _holdings(groups[group]) for group in sorted(groups)}
        solvers = {
            group: {
                "coverage": "partial",
                "reason": f"a {file.format} holds only the entries that it names",
                "targets": len(each.slots),
                "objects": len(each.objects),
                "object_bytes": sum(built.size for built in each.objects.values()),
                "packed_bytes": packed[arch, group],
            }
            for group, each in held.items()
        }
        label = f"{arch} with {file.num_cu} CUs" if file.num_cu else arch
        # Of a file for several archs, each is given its own objects' share.
        size = os.path.getsize(file.path) if len(slots) == 1 else sum(packed[arch, group] for group in held)
        yield Inventory(file.format, file.name, file.version, label, size, {}, {}, solvers, held.__getitem__)


def _holdings(slots: dict[Slot, Built]) -> Holdings:
    problems = {slot.problem: dict(slot.problem) for slot in slots}
    return Holdings(slots, lambda slot: str(slot.problem[0][1]), problems=problems)


def _objects(file: Foreign) -> Iterator[tuple[Payload, Built, CodeObject | None]]:
    """Other writers also store offload bundles, which have a hash and a size but no figures."""
    for payload in file.payloads():
        try:
            found = read_object(payload.code)
        except KbakeError:
            found = None
        yield payload, Built(sha256(payload.code), len(payload.code), found.kernels if found else {}), found


def _fits(found: CodeObject, entry: Entry) -> bool:
    """A feature counts where both state it: a kernel DB's name does not say what its objects were built for."""
    try:
        wanted = TargetId.parse(entry.arch)
    except KbakeError:
        return False
    # Before version 4, the header's feature bits meant something else.
    stated = found.target.stated if found.version >= 4 else {}
    clash = any(wanted.stated.get(name, sign) != sign for name, sign in stated.items())
    return wanted.processor in (found.target.processor, "unknown") and not clash
