"""The values that a problem field or a parameter may take."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from kbake.model.errors import KbakeError, brief, suggest
from kbake.model.expression import Value
from kbake.model.lazy import lazy_property
from kbake.model.operators import MAX_TEXT
from kbake.model.syntax import INT_RANGE


def type_plain(text: str) -> Value:
    """Types plain decimals and true/false. All else stays text, such as 03200 and on."""
    if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text) and int(text) in INT_RANGE:
        return int(text)
    return text == "true" if text in ("true", "false") else text


def spell(value: object) -> str:
    """A value as YAML and CSV write it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def spell_cell(value: object) -> str:
    """A value as a cell of a CSV file, which `Domain.parse_cell` reads back and no spreadsheet takes for a formula."""
    return f"'{value}'" if isinstance(value, str) and _needs_quotes(value) else spell(value)


def _needs_quotes(text: str) -> bool:
    """Whether it would be a formula, a comment, an empty cell or stripped, also inside any quotes that it has."""
    inner = text.strip("'") if text.endswith("'") else text
    return not inner or inner != inner.strip() or (inner[0] in "=+-@#" and not re.fullmatch(r"-[0-9.]+", inner))


def parse_integer(text: str) -> int:
    """Reads 1024, and a spreadsheet's 1024.0 or 1024,00; 1,024 could mean two things."""
    if len(text) < 19 and text.isascii() and text.isdigit():
        return int(text)
    match = re.fullmatch(r"([-+]?[0-9]{1,19})([.,]00?)?", text.replace("\N{MINUS SIGN}", "-"))
    if match and int(match[1]) in INT_RANGE:
        return int(match[1])
    raise KbakeError(f"{brief(text)} is not a 64-bit integer; write plain digits, with no separators")


@dataclass(frozen=True)
class Domain:
    name: str
    kind: str
    """Open ("int", "str") or finite ("list", "table")."""
    values: tuple[Value, ...] = ()
    instances: Mapping[Value, Mapping[str, Value]] = field(default_factory=dict)
    """It holds, for a table, each instance's cells, under the names that expressions use."""

    @property
    def is_open(self) -> bool:
        return self.kind in ("int", "str")

    @lazy_property
    def columns(self) -> tuple[str, ...]:
        return tuple(next(iter(self.instances.values()), ()))

    @lazy_property
    def _by_spelling(self) -> dict[str, Value]:
        exact = {spell(value): value for value in self.values}
        folded = {text.lower(): value for text, value in exact.items()}
        return (folded if len(folded) == len(exact) else {}) | exact

    def parse_cell(self, text: str) -> Value:
        """A CSV cell may have the single quotes that `spell_cell` adds."""
        is_quoted = text[:1] == text[-1:] == "'" and len(text) > 1 and _needs_quotes(text[1:-1])
        return self.parse(text[1:-1] if is_quoted else text)

    def parse(self, text: str) -> Value:
        """The value that a word stands for."""
        if self.kind == "int":
            return parse_integer(text)
        if self.kind == "str":
            if len(text) > MAX_TEXT:
                raise KbakeError(f"{brief(text)} is over {MAX_TEXT} characters; shorten it")
            return text
        if text in self._by_spelling:
            return self._by_spelling[text]
        number = re.sub(r"^\+?(-?[0-9]+)([.,]00?)?$", r"\1", text.replace("\N{MINUS SIGN}", "-"))
        for spelling in (text.lower(), number):
            if spelling in self._by_spelling:
                return self._by_spelling[spelling]
        raise KbakeError(f"{brief(text)} is not a declared value; {self._choices(text)}")

    def check(self, value: object) -> Value:
        """The value that a Python or YAML value stands for. NumPy's integers count as integers."""
        if self.kind == "int":
            if isinstance(value, bool) or not hasattr(value, "__index__"):
                raise KbakeError(f"{brief(value)} is not an integer")
        elif self.kind == "str" and not isinstance(value, str):
            raise KbakeError(f"{brief(value)} is not text; put it in quotes")
        return self.parse(spell(value))

    def _choices(self, text: str) -> str:
        if all(isinstance(value, int) for value in self.values):
            return suggest("", map(spell, self.values))
        return suggest(text, map(spell, self.values))
