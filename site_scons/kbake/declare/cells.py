"""The cells of an instance table. Its columns have no declared type, so a cell's spelling gives it one."""

import re
from collections.abc import Collection
from enum import Enum, auto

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
# Fractions with grouped thousands, or with digits that are not ASCII.
_FORMATTED_FRACTION = re.compile(
    r"-?[1-9][0-9]{0,2} ( ([,'\s][0-9]{3})+\. | ([.'\s][0-9]{3})+, ) [0-9]+"
    r"| -?(?![0-9.,]+$)\d+[.,\N{FULLWIDTH FULL STOP}]\d+",
    re.VERBOSE,
)
_FRACTION = re.compile(r"-?[0-9]*\.[0-9]+(E-[0-9]+)?", re.IGNORECASE)
_WITH_COMMA = re.compile(r"-?[0-9]+,[0-9]+(E[-+][0-9]+)?", re.IGNORECASE)
_PLAIN_COMMA_FRACTION = re.compile(r"-?(0,[0-9]+|[0-9],[0-9]+E[-+][0-9]+)", re.IGNORECASE)


class Commas(Enum):
    """What a cell such as `4,8` is in one column: a number with a decimal comma, or text such as a list."""

    DECIMAL = auto()
    TEXT = auto()
    PROBABLY_TEXT = auto()
    UNCLEAR = auto()


class ColumnReader:
    """Reads the cells of one column, in the light of all that the column holds."""

    def __init__(self, texts: Collection[str], *, table_uses_points: bool) -> None:
        """`table_uses_points` says that the file's separator or other columns speak against decimal commas."""
        plain = [_hyphenate(text) for text in texts]
        self._fractions = has_fractions(plain)
        if not any(map(_WITH_COMMA.fullmatch, plain)) or any(text.count(",") > 1 for text in plain):
            self.commas = Commas.TEXT
        elif any(map(_FRACTION.fullmatch, plain)):
            self.commas = Commas.UNCLEAR
        elif any(map(_PLAIN_COMMA_FRACTION.fullmatch, plain)):
            self.commas = Commas.UNCLEAR if table_uses_points else Commas.DECIMAL
        else:
            self.commas = Commas.PROBABLY_TEXT if table_uses_points else Commas.UNCLEAR

    def read(self, text: str) -> Value:
        if text[:1] == text[-1:] == "'" and _needs_quotes(text[1:-1]):
            return text[1:-1]
        plain = _hyphenate(text)
        if self.commas is Commas.DECIMAL and has_comma(plain):
            return plain.replace(",", ".")
        if SPREADSHEET_ERROR.fullmatch(text):
            raise KbakeError(
                f"{brief(text)} is a spreadsheet's error; fill in a value, or put single quotes round text"
            )
        if _is_formatted(plain) and not (self._fractions and _WITH_POINT.fullmatch(plain)):
            raise KbakeError(
                f"{brief(text)} looks like a number that a spreadsheet has changed; "
                "write a number in plain digits, or put single quotes round text"
            )
        if self.commas is Commas.UNCLEAR and has_comma(plain):
            raise KbakeError(
                f"{brief(text)} may be a number with a decimal comma, or a list; "
                f"write {plain.replace(',', '.')[:40]}, or put single quotes round text"
            )
        return type_plain(text.lower() if text in ("TRUE", "FALSE", "True", "False") else plain)


def has_fractions(texts: Collection[str]) -> bool:
    """Whether a column is plainly one of real numbers, where 1.0 and 1.125 mean what they say."""
    return any(_FRACTION.fullmatch(text) and not _WITH_POINT.fullmatch(text) for text in texts)


def has_comma(text: str) -> bool:
    """Whether a cell could be a number with a decimal comma."""
    return bool(_WITH_COMMA.fullmatch(_hyphenate(text)))


def is_formatted_integer(text: str) -> bool:
    return bool(_WITH_POINT.fullmatch(text) or _FORMATTED.fullmatch(text))


def write_cell(text: str) -> str:
    """The spelling under which a text is read back as it is."""
    return f"'{text}'" if _needs_quotes(text) else text


def _needs_quotes(text: str) -> bool:
    return _is_formatted(_hyphenate(text)) or has_comma(text) or bool(SPREADSHEET_ERROR.fullmatch(text))


def _is_formatted(text: str) -> bool:
    return is_formatted_integer(text) or bool(_FORMATTED_FRACTION.fullmatch(text))


def _hyphenate(text: str) -> str:
    return text.replace("\N{MINUS SIGN}", "-")
