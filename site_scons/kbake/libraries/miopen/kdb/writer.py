"""Writes MIOpen's SQLite kernel DB, which docs/miopen.md describes."""

import bz2
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from kbake.archive.index import Index, StoredJob, StoredObject
from kbake.archive.reader import Archive
from kbake.backends.registry import LANGUAGES
from kbake.formats.interface import Companion, Export, ExportOptions, Needed, Place, Workspace
from kbake.libraries.miopen.kdb.names import own_folder, stem
from kbake.libraries.miopen.use import ATTACHMENT, BESIDE_THE_LIBRARY, TOOL, BuiltFor, DbFile, uses_on
from kbake.model.errors import KbakeError, brief
from kbake.model.record import from_json
from kbake.model.target import TargetId

# With no journal the header says "rollback", which SQLite can read in a folder that it cannot write to.
# The page settings are stated because distributions build SQLite with different defaults.
_SETUP = """
PRAGMA page_size = 4096;
PRAGMA auto_vacuum = NONE;
PRAGMA secure_delete = ON;
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
CREATE TABLE kern_db (
    id INTEGER PRIMARY KEY ASC,
    kernel_name TEXT NOT NULL,
    kernel_args TEXT NOT NULL,
    kernel_blob BLOB NOT NULL,
    kernel_hash TEXT NOT NULL,
    uncompressed_size INT NOT NULL
);
CREATE UNIQUE INDEX idx_kern_db ON kern_db (kernel_name, kernel_args);
"""
_INSERT = "INSERT INTO kern_db VALUES (NULL, ?, ?, ?, ?, ?)"


class KdbKey(NamedTuple):
    name: str
    args: str


def exports(options: ExportOptions) -> list[Export]:
    folder = f"{options.package.name}-{options.package.version}-kdb"
    processors = {arch.target.processor for arch in options.archs}
    if not (shared := options.variables.get("kdb_dir", "")).isprintable():
        raise KbakeError(f"cannot install into {brief(shared)}; give kdb_dir without control characters")
    files: dict[str, Export] = {}
    for arch in options.archs:
        target = arch.target
        if not target.processor.startswith("gfx"):
            raise KbakeError(f"format=kdb holds AMD kernels only, not {target}; build that arch without it")
        if target.is_generic:
            if arch.members and processors.issuperset(arch.members):
                continue  # as under arch=all: each of its devices has a file of its own
            raise KbakeError(
                f"format=kdb cannot serve {target}: MIOpen looks only for a device's own processor; "
                f"name processors instead, as in arch={','.join(arch.members) or 'gfx1100'}"
            )
        uses = uses_on(target, options)
        # Two solvers' files of one name are equal, or the check of the kernel DB refuses them.
        dbs = sorted({each.name: each for use in uses for each in use.packaged_dbs}.values())
        for count in arch.num_cu if options.variables.get("kdb_names") == "per-cu" else (None,):
            name = f"{stem(target, count)}.kdb"
            if name in files:
                raise KbakeError(
                    f"format=kdb would write both {files[name].archs[0]} and {target} to {name}; keep one in arch="
                )
            files[name] = Export(
                f"{folder}/{name}",
                (target,),
                (count, sorted(use.questions for use in uses), [db.name for db in dbs]),
                partial(_export, count),
                companions=tuple(
                    Companion(f"{folder}/{db.name}", db.sha256, partial(_write_db, db, options.root)) for db in dbs
                ),
                place=Place(own_folder(target), shared or (uses[0].own_folder if uses else ""), "kdb_dir"),
                in_packages=True,
                needs=Needed(uses[0].path, "miopen_package", "a kernel DB is right only for its own MIOpen")
                if uses
                else None,
                num_cu=count,
            )
    return list(files.values())


def key_of(job: StoredJob, target: TargetId) -> KdbKey:
    """What MIOpen would ask for. Only the declaration enters it, never the toolchain's or the host's flags."""
    if job.key:
        return KdbKey(*job.key)
    language = LANGUAGES.by_name[job.language]
    return KdbKey(*language.plain_kdb_key(job.sources[-1], job.defines, job.options, target.processor))


def _write_db(file: DbFile, root: str, path: str) -> None:
    from kbake.libraries.miopen.databases import write_database  # an idle build loads none of the importer

    write_database(file, root, path)


def _export(num_cu: int | None, archives: Sequence[str], path: str, workspace: Workspace) -> None:
    with closing(Archive(archives[0])) as archive:
        write_kernel_db(archive, path, num_cu)


def write_kernel_db(archive: Archive, path: str, num_cu: int | None = None, *, compresses: bool = True) -> None:
    keys = _keys_by_object(archive, num_cu)
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(_SETUP)
            for stored, names in keys.items():
                cells = _cells(archive.code(stored), compresses)
                database.executemany(_INSERT, [(*key, *cells) for key in names])
            if library := built_for(archive):
                database.execute(f"CREATE TABLE kbake_miopen ({', '.join(BuiltFor._fields)})")
                database.execute("INSERT INTO kbake_miopen VALUES (?, ?, ?, ?)", library)
            database.commit()
    except sqlite3.Error as error:
        raise OSError(str(error)) from None


def built_for(archive: Archive) -> BuiltFor | None:
    """The MIOpen that was asked for its kernels, if one was."""
    attachments = (
        archive.index(solver).attachments for solver in archive.solvers if TOOL in archive.manifest.toolchain
    )
    with archive.container.damage("an attachment"):
        found = [from_json(BuiltFor, each[ATTACHMENT]) for each in attachments if ATTACHMENT in each]
    if not found and (tool := archive.manifest.toolchain.get(TOOL)):  # format version 2
        return BuiltFor(tool.version, tool.fingerprint, BESIDE_THE_LIBRARY, True)
    return min(found, default=None)


def _cells(code: bytes, compresses: bool) -> tuple[bytes, str, int]:
    """A row's blob, hash and size.

    As in MIOpen, an object that bzip2 cannot shrink is stored as it is, with a size of 0.
    """
    packed, md5 = compresses and bz2.compress(code, 9), hashlib.md5(code, usedforsecurity=False).hexdigest()
    return (packed, md5, len(code)) if packed and len(packed) <= len(code) else (code, md5, 0)


def _keys_by_object(archive: Archive, num_cu: int | None) -> dict[StoredObject, list[KdbKey]]:
    """Each object's keys, in the order that unpacks each block once."""
    owners: dict[KdbKey, tuple[str, str]] = {}
    keys: dict[StoredObject, list[KdbKey]] = {}
    for solver in archive.solvers:
        index = archive.index(solver)
        for job in sorted(_jobs(index, num_cu), key=lambda job: job.object):
            key, stored = key_of(job, archive.arch.target), index.object(job.object)
            if key not in owners:
                owners[key] = (stored.sha256, solver)
                keys.setdefault(stored, []).append(key)
            first_sha256, first_solver = owners[key]
            if first_sha256 != stored.sha256:
                solvers = " and ".join(dict.fromkeys([first_solver, solver]))
                raise KbakeError(
                    f"two different objects of {solvers} have the kdb key {brief(key.name)}, {brief(key.args)}; "
                    "rename one source, add a define that tells them apart, or leave a solver out with exclude="
                )
    return keys


def _jobs(index: Index, num_cu: int | None) -> Iterator[StoredJob]:
    """A file for one CU count leaves out what was compiled for another."""
    if num_cu not in index.counts or not index.solver.compiles_num_cu:
        return iter(index.jobs)
    numbers = {job for target in index.targets if num_cu in target.counts for job in target.jobs}
    return map(index.jobs.__getitem__, sorted(numbers))
