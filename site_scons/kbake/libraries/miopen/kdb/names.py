"""The names under which MIOpen looks for a device's kernel DB."""

import os
import re

from kbake.formats.rocm_file import entries
from kbake.model.errors import ArchiveError
from kbake.model.target import PROCESSORS, TargetId


def stem(target: TargetId, num_cu: int | None = None) -> str:
    """gfx90a, gfx90a_xnack, and with a count gfx906_60 or, above 64 and in hexadecimal, gfx90a68."""
    device = target.processor + ("_xnack" if target.xnack == "+" else "")
    if num_cu is None:
        return device
    return f"{device}_{num_cu}" if num_cu <= 64 else f"{device}{num_cu:x}"


def parse_stem(text: str) -> tuple[TargetId, int | None] | None:
    """The target and count of a name that `stem` could have made; None for any other."""
    for processor in sorted(PROCESSORS, key=len, reverse=True):
        if match := re.fullmatch(f"{processor}(_xnack)?(?:_([0-9]{{1,2}})|([0-9a-f]{{2,5}}))?", text):
            num_cu = int(match[2]) if match[2] else int(match[3], 16) if match[3] else None
            return TargetId(processor, xnack="+" if match[1] else ""), num_cu
    return None


def own_folder(target: TargetId) -> str:
    """Where an arch's kernel DBs are installed without kdb_dir=, below the folder of its archive.

    Of the target features, MIOpen's file names tell only xnack+. The folder tells the rest, so no file is shared.
    """
    untold = target._replace(xnack="") if target.xnack == "+" else target
    return "kdb" + untold.slug.removeprefix(target.processor)


def kernel_db_paths(path: str) -> list[str]:
    """The file itself, or a folder's kernel DBs, which may be packed."""
    if not os.path.isdir(path):
        return [path]
    paths = entries(path, ("-kdb",))
    for suffixes in ((".kdb", ".ukdb"), (".kdb.bz2",)):
        if found := [each for each in paths if each.endswith(suffixes)]:
            return found
    raise ArchiveError(f"{path} holds no kernel DB; give a .kdb or .ukdb file, or build with format=kdb")
