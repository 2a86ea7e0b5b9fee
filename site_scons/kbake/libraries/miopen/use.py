"""What the provider tells the kernel DB's writer of a solver that MIOpen was asked for."""

from collections.abc import Iterator
from typing import NamedTuple

from kbake.formats.interface import ExportOptions
from kbake.model.record import from_json
from kbake.model.target import TargetId

SECTION = TOOL = "miopen"
"""The key in solver.yaml, and the library's name among a manifest's tools."""
SEARCH_VARIABLES = ("miopen", "rocm", "LD_LIBRARY_PATH", "ROCM_PATH")


class DbFile(NamedTuple):
    """A file for MIOpen's system folder."""

    name: str
    source: str
    """The path of the file that it is made from."""
    sha256: str
    """The hash of that file."""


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
            if {"deb", "rpm"}.intersection(options.formats) and not (has_kdb and folder):
                remedy = f"add {'' if has_kdb else 'kdb to format=, and '}kdb_dir={use.own_folder}"
                yield f"MIOpen will not find the kernels of these packages by itself; {remedy}"
            if has_kdb and options.variables.get("kdb_names") == "per-cu" and use.num_cu != arch.num_cu:
                counts = ",".join(map(str, use.num_cu))
                yield f"some DBs for {arch.target} are for a CU count that gets no kernel DB; add num_cu={counts}"
