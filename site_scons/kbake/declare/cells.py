"""The cells of an instance table. Its columns have no declared type, so a cell's spelling gives it one."""

import re
from collections.abc import Iterable

from kbake.declare.sheet import SPREADSHEET_ERROR
from kbake.model.domain import type_plain
from kbake.model.errors import KbakeError, brief
from kbake.model.expression import Value

# Integers as a spreadsheet formats them. Taken as text, they would reach the compiler as -DTILE=1,024.
_WITH_POINT = re.compile(r"-?([0-9]+\.00?|[1-9][0-9]{0,2}\.[0-9]{3}|[0-9](\.[0-9]+)?E\+[0-9]+)")
_FORMATTED = re.compile(
    r"-?[1-9][0-9]{0,2}([,.'\s][0-9]{3})+ | -?[0-9]+,00? | \([0-9]+\) | [0-9]+- | -?[0-9]+\s[A-Za-z]+"
    r"| -?(?![0-9]+$)\d+",
    re.VERBOSE,
)
_FRACTION = re.compile(r"-?[0-9]*\.[0-9]+")


def has_fractions(column: Iterable[str]) -> bool:
    """Whether a column is plainly one of real numbers, where 1.0 and 1.125 mean what they say."""
    return any(_FRACTION.fullmatch(text) and not _WITH_POINT.fullmatch(text) for text in column)


def read_cell(text: str, *, fractions: bool) -> Value:
    if text[:1] == text[-1:] == "'" and _is_doubtful(text[1:-1]):
        return text[1:-1]
    if _is_doubtful(text) and not (fractions and _WITH_POINT.fullmatch(text)):
        raise KbakeError(
            f"{brief(text)} looks like a number that a spreadsheet has changed; "
            "write an integer in plain digits, or put single quotes round text"
        )
    return type_plain(text.lower() if text in ("TRUE", "FALSE", "True", "False") else _hyphenate(text))


def write_cell(text: str) -> str:
    return f"'{text}'" if _is_doubtful(text) else text


def _is_doubtful(text: str) -> bool:
    return any(form.fullmatch(_hyphenate(text)) for form in (_WITH_POINT, _FORMATTED, SPREADSHEET_ERROR))


def _hyphenate(text: str) -> str:
    return text.replace("\N{MINUS SIGN}", "-")
