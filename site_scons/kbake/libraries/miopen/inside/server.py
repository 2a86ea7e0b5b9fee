"""Makes the MIOpen that a process has loaded find the kernel DBs that were built for it, beside its own DBs."""

import ctypes
import fcntl
import hashlib
import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from importlib.machinery import ExtensionFileLoader
from pathlib import Path
from typing import Any, NamedTuple

from kbake.libraries.miopen import internals
from kbake.libraries.miopen.kdb.names import parse_stem
from kbake.libraries.miopen.loaded_file import loaded_library
from kbake.libraries.miopen.use import BuiltFor, own_folder
from kbake.libraries.miopen.worker.messages import NO_ASSEMBLY
from kbake.model.errors import KbakeError
from kbake.model.record import from_json

SERVED = "KBAKE_SERVED_MIOPEN"
"""Names the folder that has the file `OFFER`."""
OFFER = "offer.json"
_FOLDER = "MIOPEN_SYSTEM_DB_PATH"
_COLUMNS = "kernel_name, kernel_args, kernel_blob, kernel_hash, uncompressed_size"


class Offer(NamedTuple):
    kernel_dbs: Mapping[str, BuiltFor]
    strict: bool


def serve_when_loaded() -> None:
    """MIOpen comes with an extension module or through ctypes, and reads its variables only when it is first used."""
    done, create = list[str](), ExtensionFileLoader.create_module

    def look() -> None:
        if not done and (library := loaded_library(os.getpid())):
            done.append(library)
            _serve(library)

    def create_and_look(*arguments: Any) -> Any:
        module = create(*arguments)
        look()
        return module

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "ctypes.dlsym" and str(arguments[1]).startswith("miopen"):
            look()

    ExtensionFileLoader.create_module = create_and_look  # type: ignore[method-assign, assignment]
    sys.addaudithook(hear)
    look()


def _serve(library: str) -> None:
    """Once MIOpen has read the folder, the variable is taken back, since a child may load another build."""
    with suppress(FileNotFoundError):  # the program has outlived `kbake run`
        before, variables = os.environ.get(_FOLDER, ""), variables_for(library, os.environ[SERVED], os.environ)
        os.environ |= variables
        if variables and internals.db_folder(miopen := ctypes.CDLL(library)):
            os.environ[_FOLDER] = before
            if internals.db_folder(miopen) != variables[_FOLDER]:
                os.environ |= variables


def variables_for(library: str, served: str, variables: Mapping[str, str]) -> dict[str, str]:
    """They are none for another build of MIOpen. The first process to get here does the work for all."""
    status = os.stat(library)
    with open(f"{served}/{OFFER}", "rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        offer, known = from_json(Offer, file.read()), Path(served, f"{status.st_dev}-{status.st_ino}.sha256")
        if is_first := not known.exists():
            with open(library, "rb") as content:
                known.write_text(hashlib.file_digest(content, "sha256").hexdigest())
        if not (fitting := {path: each for path, each in offer.kernel_dbs.items() if each.sha256 == known.read_text()}):
            wanted = next(iter(offer.kernel_dbs.values()))
            message = f"the package is for {wanted.version} ({wanted.sha256[:12]}), and not for {library}"
            if offer.strict:
                Path(served, "refused").write_text(message)
                raise KbakeError(message)
            if is_first:
                print(f"kbake: {message}, which will compile its kernels", file=sys.stderr)
            return {}
        if not (folder := known.with_suffix("")).exists():
            own = variables.get(_FOLDER) or own_folder(library, next(iter(fitting.values())).db_folder)
            _join(own, list(fitting), folder)
    return {
        _FOLDER: str(folder),
        **({} if all(each.uses_assembly for each in fitting.values()) else {NO_ASSEMBLY: "0"}),
    }


def _join(own: str, kdbs: list[str], folder: Path) -> None:
    """MIOpen reads one folder, and in it one kernel DB for a device. So ours are added to copies of its own."""
    import sqlite3

    folder.mkdir()
    beside = [each for path in kdbs for each in Path(path).parent.glob("*gfx*") if each.suffix != ".kdb"]
    links = {each.name: each for each in (*Path(own).absolute().glob("*"), *beside)}
    for path in map(Path, kdbs):
        hiding = [name for name in links if name.endswith(".kdb") and _hides(name, path.name)]
        for name in (name for name in hiding if links[name].exists() and not links[name].samefile(path)):
            shutil.copyfile(links.pop(name), folder / name)
            with closing(sqlite3.connect(folder / name, uri=True)) as database, database:
                database.execute("PRAGMA journal_mode = OFF")
                database.execute("ATTACH ? AS ours", [f"{path.as_uri()}?immutable=1"])
                database.execute(f"INSERT OR IGNORE INTO kern_db ({_COLUMNS}) SELECT {_COLUMNS} FROM ours.kern_db")
        if not (folder / path.name).exists():
            links[path.name] = path
    for name, target in links.items():
        (folder / name).symlink_to(target)


def _hides(theirs: str, ours: str) -> bool:
    """Whether MIOpen would read the first kernel DB in place of the second. A file for one CU count comes first."""
    first, second = (parse_stem(name.removesuffix(".kdb")) for name in (theirs, ours))
    return theirs == ours or bool(first and second and first[0] == second[0] and not second[1])
