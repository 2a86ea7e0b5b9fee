"""Offers a package's kernel DBs to a program. Each process then decides whether they are for its own MIOpen."""

import os
import shutil
from functools import partial
from glob import escape, glob
from pathlib import Path

from kbake.archive.reader import Archive
from kbake.backends.programs import shared_libraries
from kbake.libraries.interface import Serving
from kbake.libraries.miopen.inside import server, starting
from kbake.libraries.miopen.kdb import reader, writer
from kbake.libraries.miopen.kdb.names import stem
from kbake.libraries.miopen.use import TOOL
from kbake.model.errors import KbakeError
from kbake.model.record import to_json
from kbake.worker.starting import startup_variables


def offer(serving: Serving) -> dict[str, str]:
    kdbs = {os.path.basename(path): os.path.abspath(path) for path in _kernel_dbs(serving)}
    for archive in serving.archives:
        name = f"{stem(archive.arch.target)}.kdb"
        if TOOL in archive.manifest.toolchain and not any(map(partial(_serves, archive), kdbs.values())):
            writer.write_kernel_db(archive, kdbs.setdefault(name, f"{serving.folder}/{name}"), compresses=False)
    if not (offered := {path: built for path in kdbs.values() if (built := reader.built_for(path))}):
        return {}
    Path(serving.folder, server.OFFER).write_text(to_json(server.Offer(offered, serving.strict)))
    variables = {**startup_variables(f"{starting.__name__}=serve", serving.variables), server.SERVED: serving.folder}
    program = shutil.which(serving.command[0]) if serving.command else None
    for library in shared_libraries(program, serving.variables) if program else ():
        if os.path.basename(library).startswith("libMIOpen.so"):
            variables |= server.variables_for(library, serving.folder, serving.variables)
    return variables


def _serves(archive: Archive, path: str) -> bool:
    return reader.KernelDb(path).serves(str(archive.arch.target))


def _kernel_dbs(serving: Serving) -> list[str]:
    """Those that a build or a wheel has put beside the archives."""
    if not serving.archives and not os.path.isdir(serving.path):
        return [serving.path]
    folder = escape(serving.path if os.path.isdir(serving.path) else os.path.dirname(serving.path) or ".")
    package = (
        "-".join(map(escape, (serving.archives[0].name, serving.archives[0].version))) if serving.archives else "*"
    )
    paths = sorted(path for inner in ("", f"{package}-kdb/", "kdb*/") for path in glob(f"{folder}/{inner}*.kdb"))
    if len(packages := {os.path.dirname(path) for path in paths if os.path.dirname(path).endswith("-kdb")}) > 1:
        raise KbakeError(f"{serving.path} holds the kernel DBs of several packages; name one, such as {max(packages)}")
    return paths
