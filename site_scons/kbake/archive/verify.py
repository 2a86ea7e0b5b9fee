"""Checks all of an archive: its manifest, every hash, and every object against its target."""

from kbake.archive import layout
from kbake.archive.reader import Archive
from kbake.backends.elf import check_object
from kbake.declare.schema import check_schema, load_schema
from kbake.model.errors import KbakeError


def verify(archive: Archive) -> int:
    """Raises at the first fault; else returns the number of objects."""
    container, manifest = archive.container, archive.manifest
    with container.damage(layout.MANIFEST):
        check_schema(load_schema("manifest"), manifest, lambda *keys: "/".join(map(str, keys)) or "top")
        if sorted(container.names()) != sorted([*manifest["members"], layout.MANIFEST]):
            raise KbakeError("it does not list exactly the members that are there")
    unread = set(manifest["members"])
    version = manifest["toolchain"].get("clang", {}).get("code_object_version")
    hashes = set()
    for solver, summary in archive.solvers.items():
        with container.damage(f"the solver {solver}"):
            index = archive.index(solver)
            unread.discard(summary["index"])
            counted = (index.object_count, len(index.jobs), sum(len(each.counts) for each in index.targets))
            if counted != (summary["objects"], summary["jobs"], summary["targets"]):
                raise KbakeError("its index does not have the counts that the manifest gives")
            for stored, resources in zip(index.objects(), index.resources, strict=True):
                kernels = check_object(archive.code(stored), archive.arch.target, version)
                if kernels != resources or tuple(kernels) != stored.entries:
                    raise KbakeError(f"the object {stored.sha256} has other entry points than its index gives")
                unread.discard(stored.place and stored.place[0])
                hashes.add(stored.sha256)
            for number, entry in index.variants.values():
                if entry not in ("", *index.object(number).entries):
                    raise KbakeError(f"the object {index.object(number).sha256} has no entry point {entry!r}")
    for name in sorted(unread):
        container.member(name)
    return len(hashes)
