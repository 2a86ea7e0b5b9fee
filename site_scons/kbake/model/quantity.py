"""Sizes and durations as people type and read them."""

import re
from collections.abc import Mapping

from kbake.model.errors import KbakeError, brief

_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_bytes(text: str) -> int:
    return int(_parse(re.sub("i?b$", "", text.lower()), _BYTES, f"{brief(text)} is not a size such as 500M or 4G"))


def parse_seconds(text: str) -> float:
    return _parse(text.lower(), _SECONDS, f"{brief(text)} is not a time such as 90, 10m or 30d")


def _parse(text: str, units: Mapping[str, int], complaint: str) -> float:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([a-z]?)", text.strip())
    if not match or match[2] not in units:
        raise KbakeError(complaint)
    return float(match[1]) * units[match[2]]


def show_bytes(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if abs(count) >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
