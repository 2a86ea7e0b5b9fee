"""Tables for people, and JSON for programs."""

import argparse
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kbake.model.domain import spell
from kbake.model.object_info import EntryInfo
from kbake.model.record import as_plain
from kbake.model.symbols import kernel_name


class PeakUse(NamedTuple):
    """The largest figures of several entry points; None where they are not known."""

    vgprs: int | None = None
    sgprs: int | None = None
    spills: int | None = None
    lds: int | None = None


def peak_use(entries: Iterable[EntryInfo]) -> PeakUse:
    figures = [(entry.vgprs, entry.sgprs, entry.spills, entry.lds_bytes) for entry in entries]
    return PeakUse(*map(max, zip(*figures, strict=True)))


def entry_name(symbol: str) -> str:
    """An entry point's name, as every command and the report show it to people."""
    return printable(kernel_name(symbol))


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def print_json(data: object) -> None:
    print(json.dumps(as_plain(data), indent=1))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    lines = [header, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [min(60, max(len(line[n]) for line in lines)) for n in range(len(header))]
    for line in lines:
        print(indent + "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def pairs(values: Mapping[str, object]) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in values.items()) or "-"


def printable(text: str) -> str:
    """Names come from other people's files, so they may hold a line break or a terminal's escape code."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
