"""Edits copies of archives, with none of kbake's own code."""

import hashlib
import json
import zipfile

import msgpack
import zstandard

from harness import REPOSITORY

RELEASED = REPOSITORY / "tests/fixtures/format-1.kbake"
FORMAT_2 = REPOSITORY / "tests/fixtures/format-2.kbake"
FORMAT_3 = REPOSITORY / "tests/fixtures/format-3.kbake"
_PACKED_TWICE = ("resources", "targets", "jobs")
_COMMANDS = 5  # the place of a job's commands, which are packed a third time


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(source, path, change):
    """A copy whose manifest and members `change` has edited."""
    parts = members(source)
    manifest = json.loads(parts.pop("manifest.json"))
    change(manifest, parts)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {"manifest.json": json.dumps(manifest), **parts}.items():
            archive.writestr(name, data)
    return path


def with_indexes(source, path, change):
    """A copy with right hashes, in which `change(index)` has edited each index. It sees every part unpacked."""

    def change_each(manifest, parts):
        for solver in manifest["solvers"].values():
            index = _unpack(parts[solver["index"]])
            change(index)
            data = _pack(index)
            packed = parts[solver["index"]] = zstandard.compress(data)
            listed = {"sha256": hashlib.sha256(packed).hexdigest(), "size": len(packed), "unpacked_size": len(data)}
            manifest["members"][solver["index"]] |= listed

    return rewritten(source, path, change_each)


def _unpack(member):
    index = msgpack.unpackb(zstandard.decompress(member))
    index |= {name: msgpack.unpackb(index[name]) for name in _PACKED_TWICE}
    for job in index["jobs"]:
        job[_COMMANDS] = msgpack.unpackb(job[_COMMANDS])
    return index


def _pack(index):
    for job in index["jobs"]:
        job[_COMMANDS] = msgpack.packb(job[_COMMANDS])
    return msgpack.packb(index | {name: msgpack.packb(index[name]) for name in _PACKED_TWICE})
