"""What the provider tells the kernel DB's writer of a solver that MIOpen was asked for."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from kbake.formats.interface import ExportOptions
from kbake.model.record import from_json
from kbake.model.target import TargetId

SECTION = TOOL = "miopen"
"""The key in solver.yaml, and the library's name among a manifest's tools."""
SEARCH_VARIABLES = ("miopen", "rocm", "LD_LIBRARY_PATH", "ROCM_PATH")
LAYOUT_VARIABLES = ("PYTORCH_MIOPEN_SUGGEST_NHWC", "PYTORCH_MIOPEN_SUGGEST_NHWC_BATCHNORM")
"""With these, PyTorch gives MIOpen channels-last convolutions and batch norms."""
ATTACHMENT = "miopen.json"
BESIDE_THE_LIBRARY = "../share/miopen/db"
"""Where MIOpen's own source looks for DBs, from the library's folder."""


class DbFile(NamedTuple):
    """A file for MIOpen's system folder."""

    name: str
    source: str
    """The path of the file that it is made from."""
    sha256: str
    """The hash of that file."""
    is_miopens_own: bool = False


class BuiltFor(NamedTuple):
    """The MIOpen that was asked, as an archive's attachment and a kernel DB's own table have it."""

    version: str
    sha256: str
    db_folder: str
    """It is as in the library's `Description`."""
    uses_assembly: bool


def own_folder(library: str, db_folder: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(os.path.realpath(library)), db_folder))


class MiopenUse(NamedTuple):
    path: str
    """The library's file."""
    questions: str
    """A hash of all that it was asked."""
    packaged_dbs: tuple[DbFile, ...]
    num_cu: tuple[int, ...]
    """The counts that it was asked for."""
    own_folder: str
    """Where the library looks for kernel DBs."""


def uses_on(target: TargetId, options: ExportOptions) -> list[MiopenUse]:
    return [from_json(MiopenUse, each.record) for each in options.provided.get(target, ()) if each.section == SECTION]


def unreachable_kernels(options: ExportOptions) -> Iterator[str]:
    """A warning for each way in which the variables keep the kernels from MIOpen."""
    has_kdb, folder = "kdb" in options.formats, options.variables.get("kdb_dir")
    if folder and not has_kdb:
        yield "kdb_dir= has no effect, as no kernel DB is made; add kdb to format="
    for arch in options.archs:
        for use in uses_on(arch.target, options):
            if {"deb", "rpm"}.intersection(options.formats) and not has_kdb:
                yield "MIOpen will not find the kernels of these packages by itself; add kdb to format="
            if has_kdb and options.variables.get("kdb_names") == "per-cu" and use.num_cu != arch.num_cu:
                counts = ",".join(map(str, use.num_cu))
                yield f"some DBs for {arch.target} are for a CU count that gets no kernel DB; add num_cu={counts}"
