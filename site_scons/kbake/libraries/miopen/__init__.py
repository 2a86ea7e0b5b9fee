"""MIOpen, AMD's library for deep learning: asking it for its kernels, its kernel DB, and its tuning."""

from kbake.backends.interface import Variable
from kbake.formats.interface import Format, Reader
from kbake.libraries.interface import Importer, Library, Section
from kbake.libraries.miopen.use import LAYOUT_VARIABLES, SEARCH_VARIABLES, SECTION, unreachable_kernels

_HERE = "kbake.libraries.miopen"
_READER = Reader(
    f"{_HERE}.kdb.reader:KernelDb",
    b"SQLite format 3\0",
    (".kdb", ".ukdb"),
    "-kdb",
    f"{_HERE}.kdb.code_diff:compare_code",
)

LIBRARY = Library(
    sections=(
        Section("keys", f"{_HERE}.key_provider:KeyProvider"),
        Section(SECTION, f"{_HERE}.provider:MiopenProvider", (*SEARCH_VARIABLES, *LAYOUT_VARIABLES, "triton", "PATH")),
    ),
    formats=(Format("kdb", f"{_HERE}.kdb.writer", _READER),),
    variables=(
        Variable("kdb_names", "name kernel DBs by arch, or per-cu", ("arch", "per-cu")),
        Variable("kdb_dir", "the folder in which install, debs and rpms put all kernel DBs; by default MIOpen's own"),
        Variable("miopen", "the MIOpen library to ask, or its folder; by default the system's"),
        Variable("miopen_package", "what debs and rpms with kernel DBs depend on, as NAME=VERSION, or none"),
    ),
    importers=(
        Importer(
            "miopen",
            "Import perf DBs and find DBs.",
            "a perf DB or a find DB, plain or .bz2",
            f"{_HERE}.importer.tuning:read_miopen",
            "name",
        ),
        Importer(
            "keys",
            "List the keys of kernel DBs and logs, as JSON lines.",
            "a .kdb, a .ukdb or a MIOPEN_LOG_LEVEL=6 log, or .bz2",
            f"{_HERE}.importer.keys:read_keys",
        ),
    ),
    commands=(("check", f"{_HERE}.check_command"),),
    warnings=unreachable_kernels,
    server=f"{_HERE}.serving:offer",
)
