"""Checks all of an archive: its manifest, every hash, and every object against its target."""

from kbake.archive import layout
from kbake.archive.index import StoredObject
from kbake.archive.reader import Archive
from kbake.backends.objects import check_object, check_prebuilt
from kbake.declare.schema import check_schema, load_schema
from kbake.model.errors import KbakeError


def verify(archive: Archive) -> int:
    """Raises at the first fault; else returns the number of objects."""
    container, manifest = archive.container, archive.manifest
    with container.damage(layout.MANIFEST):
        check_schema(load_schema("manifest"), container.manifest_json(), _place)
        if sorted(container.names()) != sorted([*manifest.members, layout.MANIFEST]):
            raise KbakeError("it does not list exactly the members that are there")
    unread = set(manifest.members)
    hashes = set()
    for solver, summary in archive.solvers.items():
        with container.damage(f"the solver {solver}"):
            objects = _verify_solver(archive, solver)
        unread -= {summary.index, *(block for block, _ in filter(None, (each.place for each in objects)))}
        hashes |= {each.sha256 for each in objects}
    for name in sorted(unread):
        container.member(name)
    return len(hashes)


def _verify_solver(archive: Archive, solver: str) -> list[StoredObject]:
    summary, index = archive.solvers[solver], archive.read_index(solver)
    counted = (index.object_count, len(index.jobs), sum(len(each.counts) for each in index.targets))
    if counted != (summary.objects, summary.jobs, summary.targets):
        raise KbakeError("its index does not have the counts that the manifest gives")
    # An index checks these parts as they are read, so reading them is the check.
    index.rows()
    for job in index.jobs:
        index.commands(job)
    version = next(filter(None, (tool.code_object_version for tool in archive.manifest.toolchain.values())), None)
    objects = index.objects()
    if sum(info.prebuilt for info in index.object_infos) != summary.prebuilt_objects:
        raise KbakeError("its index does not have the number of prebuilt objects that the manifest gives")
    for stored, listed in zip(objects, index.object_infos, strict=True):
        code, target = archive.code(stored), archive.arch.target
        if listed.prebuilt:
            found = check_prebuilt(code, target)
        else:
            found = check_object(code, target, version, exact=not listed.other_target)
        if not found.agrees_with(listed) or tuple(found.entries) != stored.entries:
            raise KbakeError(f"the object {stored.sha256} has other entry points than its index gives")
    for number, entry in index.variants.values():
        if entry not in ("", *objects[number].entries):
            raise KbakeError(f"the object {objects[number].sha256} has no entry point {entry!r}")
    return objects


def _place(*keys: object) -> str:
    return "/".join(map(str, keys)) or "top"
