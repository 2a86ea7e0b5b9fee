"""The perf DBs, find DBs and models that MIOpen reads from its system folder."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kbake.importers.input_file import MAX_DATABASE_BYTES, open_input
from kbake.libraries.miopen.importer.database import MAX_TEXT_BYTES, MiopenDatabase
from kbake.libraries.miopen.importer.device import device_of
from kbake.libraries.miopen.importer.problem_key import CONFIG_COLUMNS
from kbake.libraries.miopen.use import DbFile
from kbake.model.errors import KbakeError, brief
from kbake.model.files import HashedFiles
from kbake.model.target import TargetId

_STEM = r"gfx[0-9a-f]+(?:_xnack)?(?:_[0-9]+|[0-9a-f]*)"
_READ = re.compile(rf"(batchnorm_)?{_STEM}\.(db|db\.txt|HIP\.fdb\.txt)|gfx[0-9a-f]+[._][\w.]*model", re.ASCII)
_PASSED_OVER = re.compile(r"\..*|.*\.(kdb|OpenCL\.fdb\.txt|md)|(README|LICEN[SC]E|COPYING).*", re.IGNORECASE)
_RECORD = re.compile(r"[0-9][^=\s]*=[^:]+:")
_CONVOLUTION_DB = re.compile(rf"{_STEM}\.(db|db\.txt|HIP\.fdb\.txt)")


class Databases(NamedTuple):
    files: tuple[DbFile, ...]
    warnings: tuple[str, ...] = ()

    @property
    def counts(self) -> set[int]:
        """The CU counts that the declared ones are for."""
        names = [each.name for each in self.files if _CONVOLUTION_DB.fullmatch(each.name) and not each.is_miopens_own]
        return {count for name in names if (count := device_of(name, None, None).num_cu)}


def find_databases(places: Iterable[str], target: TargetId, files: HashedFiles) -> Databases:
    """The files for one arch among some files and folders.

    A build of MIOpen reads perf DBs either as SQLite or as text, so an SQLite one is given in both forms.
    """
    found: dict[str, DbFile] = {}
    warnings = []
    for path in (path for place in places for path in _files_at(place, files)):
        name = os.path.basename(path).removesuffix(".bz2")
        if (is_read := _READ.fullmatch(name)) and _is_for(name, target) and (sha256 := files.state(path)):
            first = found.setdefault(name, DbFile(name, path, sha256))
            if first.sha256 != sha256 and path != f"{first.source}.bz2":
                raise KbakeError(f"{first.source} and {path} are both MIOpen's {name}; remove one")
        elif not is_read and not _PASSED_OVER.fullmatch(name):
            warnings.append(
                f"{path} is not used, as MIOpen reads no system DB of that name; name a perf DB like gfx90a68.db "
                "or gfx1030_36.db.txt, and a find DB like gfx1030_36.HIP.fdb.txt"
            )
    for each in [each for each in found.values() if each.name.startswith("gfx") and each.name.endswith(".db")]:
        found.setdefault(f"{each.name}.txt", each._replace(name=f"{each.name}.txt"))
    return Databases(tuple(sorted(found.values())), tuple(warnings))


def with_own(declared: Databases, folder: str, target: TargetId, files: HashedFiles) -> Databases:
    """Adds the files of MIOpen's own folder, which it reads too unless a declared one has the same name."""
    taken = {each.name for each in declared.files}
    names = [name for name in files.names(folder) if name.removeprefix("batchnorm_").startswith(target.processor)]
    own = [
        DbFile(name, f"{folder}/{name}", sha256, is_miopens_own=True)
        for name in names
        if name not in taken and _READ.fullmatch(name) and (sha256 := files.state(f"{folder}/{name}"))
    ]
    return declared._replace(files=tuple(sorted([*declared.files, *own])))


def merged(groups: Iterable[Sequence[DbFile]]) -> list[DbFile]:
    """The files of several solvers, which share MIOpen's one folder."""
    found: dict[str, DbFile] = {}
    for each in sorted((each for group in groups for each in group), key=lambda each: each.is_miopens_own):
        if (first := found.setdefault(each.name, each)).sha256 != each.sha256 and not each.is_miopens_own:
            raise KbakeError(
                f"{first.source} and {each.source} would both be MIOpen's {each.name}; use one `db` for both"
            )
    return list(found.values())


def write_databases(files: Iterable[DbFile], root: str, folder: str) -> None:
    for file in files:
        if file.is_miopens_own:
            os.symlink(file.source, os.path.join(folder, file.name))
        else:
            write_database(file, root, os.path.join(folder, file.name))


def write_database(file: DbFile, root: str, path: str) -> None:
    """Writes it as MIOpen must have it: unpacked, and text with plain line ends."""
    source = os.path.join(root, file.source)
    with open_input(source) as content, open(path, "wb") as output:
        if file.name.endswith(".db") and not content.is_database:
            raise KbakeError(f"{file.source}: this is no SQLite file; if it is a text perf DB, add .txt to its name")
        if content.is_database and file.name.endswith(".txt"):
            output.write(_as_text(MiopenDatabase(source)).encode())
        elif content.is_database:
            with content.database() as database:
                database.execute("SELECT count(*) FROM perf_db, config WHERE config = config.id").fetchall()
                output.write(database.serialize())
        elif file.name.endswith(".txt"):
            output.write(_checked_text(file, content.text(MAX_TEXT_BYTES)).encode())
        else:
            output.writelines(content.chunks(MAX_DATABASE_BYTES))


def _checked_text(file: DbFile, text: str) -> str:
    lines = [line.strip() for line in text.splitlines()]
    for number, line in enumerate(lines, 1):
        if line and not _RECORD.match(line):
            raise KbakeError(f"{file.source}:{number}: {brief(line)} is no record of a DB; write KEY=SOLVER:VALUES")
    return "".join(f"{line}\n" for line in lines if line)


def _as_text(database: MiopenDatabase) -> str:
    items: dict[str, list[str]] = defaultdict(list)
    for row in database.rows:
        items["x".join(map(str, row.key[: len(CONFIG_COLUMNS)]))].append(f"{row.solver}:{row.value}")
    return "".join(f"{key}={';'.join(each)}\n" for key, each in sorted(items.items()))


def _files_at(place: str, files: HashedFiles) -> list[str]:
    if files.is_file(place):
        return [place]
    if not (names := files.names(place)):
        raise KbakeError(
            f"{place} is missing or empty; name a folder of MIOpen's perf DBs and find DBs, or one of them"
        )
    return [os.path.join(place, name) for name in names]


def _is_for(name: str, target: TargetId) -> bool:
    try:
        device = device_of(name, None, None).arch
    except KbakeError:
        raise KbakeError(
            f"MIOpen names no DB {name}; write counts up to 64 like gfx906_60, and others like gfx90a68"
        ) from None
    return device.processor == target.processor and (device.xnack == "+") == (target.xnack == "+")
