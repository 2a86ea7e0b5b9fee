"""The device that a perf DB or a find DB of MIOpen is named after."""

import os
import re

from kbake.declare.tables import MAX_NUM_CU
from kbake.importers.draft import TunedDevice
from kbake.model.errors import KbakeError
from kbake.model.target import TargetId

_STEM = re.compile(
    r"(gfx(?:1\d\d|[6-9]\d)[0-9a-f])(_sramecc)?(_xnack)?(?:_(\d{1,5})|([0-9a-f]{1,4}))?(?![0-9a-z])", re.ASCII
)
_RDNA = ("gfx10", "gfx11", "gfx120")
_MOST_IN_DECIMAL = 64


def device_of(path: str, arch: TargetId | None, num_cu: int | None) -> TunedDevice:
    """`arch` and `num_cu`, where they are given, replace what the name says."""
    match = _STEM.search(os.path.basename(path).lower())
    if not match:
        if arch:
            return TunedDevice(arch, num_cu)
        raise KbakeError(f"{path}: the name shows no device, as gfx90a68.db does; pass --arch and --num-cu")
    processor, sramecc, xnack, decimal, hexadecimal = match.groups()
    if not num_cu and (decimal or hexadecimal):
        num_cu = int(decimal) if decimal else _from_hexadecimal(processor, int(hexadecimal, 16))
        if not 0 < num_cu <= MAX_NUM_CU:
            raise KbakeError(f"{path}: MIOpen writes no CU count as {decimal or hexadecimal!r}; pass --num-cu")
    try:
        features = (":sramecc+" if sramecc else "") + (":xnack+" if xnack else "")
        return TunedDevice(arch or TargetId.parse(processor + features), num_cu)
    except KbakeError as error:
        raise KbakeError(f"{path}: {error}, with --arch") from None


def _from_hexadecimal(processor: str, count: int) -> int:
    """The count that the runtime reports, or 0 for a number that MIOpen would not have written.

    MIOpen names a growing list of RDNA processors by their hardware CUs, two for each that the runtime reports. Its
    other rule uses hexadecimal only above 64, which no RDNA GPU reports, so the list itself is not needed.
    """
    if processor.startswith(_RDNA):
        return 0 if count % 2 else count // 2
    return count if count > _MOST_IN_DECIMAL else 0
