"""How MIOpen spells devices in file names, and convolutions in keys."""

import os
import re
from typing import Any

from kbake.importers.draft import MAX_NUM_CU, Device
from kbake.model.errors import KbakeError
from kbake.model.target import TargetId

NUMBERS = (
    "spatial_dim", "in_channels", "in_h", "in_w", "in_d", "fil_h", "fil_w", "fil_d", "out_channels", "batchsize",
    "pad_h", "pad_w", "pad_d", "conv_stride_h", "conv_stride_w", "conv_stride_d",
    "dilation_h", "dilation_w", "dilation_d", "bias", "group_count",
)  # fmt: skip
FIELDS = dict.fromkeys(NUMBERS, "int") | dict.fromkeys(("layout", "data_type", "direction"), "str")
"""The columns of a perf DB's `config` table, in the order of its text keys."""

MALFORMED_KEY = "its key is malformed"

# These name their files by hardware CUs, two to each multiprocessor that the runtime reports.
_DOUBLED = ("gfx1100", "gfx1102", "gfx1151", "gfx1200", "gfx1201")
_STEM = re.compile(
    r"(gfx(?:1\d\d|[6-9]\d)[0-9a-f])(_sramecc)?(_xnack)?(?:_(\d{1,5})|([0-9a-f]{1,4}))?(?![0-9a-z])", re.ASCII
)

_N = "[0-9]{1,18}"

_X_KEY = re.compile(rf"((?:-?{_N}x){{21}})([A-Z]+c?)x([A-Z0-9]+)x([FBW])(xTF32)?")
_DASH_TAIL = rf"-({_N})-([A-Z]+c?)(?:-[A-Z]+c?-[A-Z]+c?)?-([A-Z0-9]+)-([FBW])(?:_g({_N}))?((?:_c[iwo][A-Z0-9]+)*)"
_DASH_2D = re.compile("n-n-n-nxn-n-n-n-n-nxn-nxn-nxn".replace("n", f"({_N})") + _DASH_TAIL)
_DASH_3D = re.compile("n-n-n-n-nxnxn-n-n-n-n-n-nxnxn-nxnxn-nxnxn".replace("n", f"({_N})") + _DASH_TAIL)

Problem = tuple[Any, ...]


def device_of(path: str, arch: TargetId | None, num_cu: int | None) -> Device:
    """The device that a file is named after, unless `arch` or `num_cu` say otherwise."""
    match = _STEM.search(os.path.basename(path).lower())
    if not match:
        if arch:
            return Device(arch, num_cu)
        raise KbakeError(f"{path}: the name shows no device, as gfx90a68.db does; pass --arch and --num-cu")
    processor, sramecc, xnack, decimal, hexadecimal = match.groups()
    if not num_cu and (decimal or hexadecimal):
        num_cu = int(decimal) if decimal else int(hexadecimal, 16) // (2 if processor in _DOUBLED else 1)
        if not (0 if decimal or processor in _DOUBLED else 64) < num_cu <= MAX_NUM_CU:
            raise KbakeError(f"{path}: MIOpen writes no CU count as {decimal or hexadecimal!r}; pass --num-cu")
    try:
        return Device(arch or TargetId.parse(processor + ":sramecc+" * bool(sramecc) + ":xnack+" * bool(xnack)), num_cu)
    except KbakeError as error:
        raise KbakeError(f"{path}: {error}, with --arch") from None


def parse_key(key: str) -> Problem | str:
    """A value for each of FIELDS, or why there is none."""
    if match := _X_KEY.fullmatch(key):
        numbers, layout, data_type, direction, tf32 = match.groups()
        return (*map(int, numbers[:-1].split("x")), layout, "TF32" if tf32 else data_type, direction)
    match = _DASH_2D.fullmatch(key) or _DASH_3D.fullmatch(key)
    if not match:
        return MALFORMED_KEY
    *texts, bias, layout, data_type, direction, groups, casts = match.groups()
    if casts:
        return "its key has cast types, which the perf DB's fields cannot hold"
    n = list(map(int, texts))
    # Depth leads each triple of a dash key, and ends those of FIELDS. Output sizes are not among them.
    if match.re is _DASH_2D:
        sizes = (2, *n[:3], 1, *n[3:5], 1, n[5], n[8], *n[9:11], 0, *n[11:13], 0, *n[13:15], 0)
    else:
        size, window, pad, stride, dilation = ((n[at + 1], n[at + 2], n[at]) for at in (1, 4, 12, 15, 18))
        sizes = (3, n[0], *size, *window, n[7], n[11], *pad, *stride, *dilation)
    return (*sizes, int(bias), int(groups or 1), layout, data_type, direction)


def is_problem(values: Problem) -> bool:
    """Whether a row of the `config` table is what its schema says: SQLite does not see to that."""
    *numbers, layout, data_type, direction = values
    if set(map(type, numbers)) != {int} or not type(layout) is type(data_type) is str:
        return False
    return bool(layout.isalnum() and data_type.isalnum()) and direction in ("F", "B", "W")
