"""Unpacks a package's Triton kernels for a program, whose own Python then needs none of kbake's dependencies."""

import os
import re
from pathlib import Path

from kbake.libraries.interface import Serving
from kbake.libraries.triton.inside import starting
from kbake.libraries.triton.inside.packages import CONTENTS, Contents
from kbake.libraries.triton.records import TABLE, Table
from kbake.model.record import from_json, to_json
from kbake.worker.starting import startup_variables

_MODULE = re.compile(r"[0-9a-f]{64}\.so")


def unpack(serving: Serving) -> dict[str, str]:
    tables = []
    for archive in serving.archives:
        suffix = "cubin" if archive.arch.target.capability else "hsaco"
        for index in (archive.index(name) for name, each in archive.solvers.items() if each.triton_configs):
            with archive.container.damage(f"the attachments of {index.solver.name}"):
                tables.append(table := from_json(Table, index.attachments[TABLE]))
                objects = {each.sha256: each for each in index.objects()}
                if not objects.keys() >= {each.sha256 for each in table.kernels.values()}:
                    raise ValueError("a kernel has no object")
            for sha256, stored in objects.items():
                Path(serving.folder, f"{sha256}.{suffix}").write_bytes(archive.code(stored))
            for name in filter(_MODULE.fullmatch, index.attachments):
                Path(serving.folder, name).write_bytes(index.attachments[name])
    if not tables:
        return {}
    Path(serving.folder, CONTENTS).write_text(
        to_json(Contents(serving.archives[0].name, serving.strict, tuple(tables)))
    )
    folders = filter(None, (serving.folder, serving.variables.get(starting.SERVED)))
    return {
        **startup_variables(f"{starting.__name__}=serve", serving.variables),
        starting.SERVED: os.pathsep.join(folders),
    }
