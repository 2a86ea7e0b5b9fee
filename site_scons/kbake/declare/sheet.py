"""A CSV file, as spreadsheets save it: any usual separator, a title above the header, empty rows, a row of totals."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from kbake.declare.text import read_text
from kbake.model.errors import DeclarationError, KbakeError, Mistakes, brief, suggest
from kbake.model.files import Files
from kbake.model.lazy import lazy_property

MAX_BYTES = 256 << 20
MAX_TITLE_LINES = 50
MAX_MISTAKES = 1000
SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|ERROR!)")
TOTAL = re.compile(r"(grand |sub-?)?totals?:?", re.IGNORECASE)
_SUM = re.compile(r"(sum|summe|gesamt|ergebnis|somme|suma|totale):?", re.IGNORECASE)
_MARKDOWN = re.compile(r"```\w*|[-:]*---[-:]*")
_SEPARATORS = ",;\t|"
_ROWS_AT_ONCE = 1024

T = TypeVar("T")


class _Body(NamedTuple):
    """The rows below the header."""

    lines: list[int]
    columns: dict[str, list[str]]


class Sheet:
    """A table that is read column by column. Faults in its rows are gathered until `check` is called."""

    def __init__(self, files: Files, path: str, expected: Sequence[str], possible: Collection[str] = ()) -> None:
        """The header is the line, and the separator the one, that shows most of the columns that are named here.

        Where a heading differs from such a name only in case or spacing, its column gets that name.
        """
        self.path = path
        self.warnings: list[str] = []
        self.totals_line = 0
        """The line of a last row that holds totals, once the rows have been read."""
        self._faults: list[tuple[int, str]] = []
        self._text = read_text(files, path, MAX_BYTES)
        if "\0" in self._text:
            raise DeclarationError(f"{path}: the file holds NUL bytes; save it as CSV with the encoding UTF-8")
        known = {fold(name) for name in (*expected, *possible)}
        best = (0, 0)
        for number, line in enumerate(islice(io.StringIO(self._text, newline=""), MAX_TITLE_LINES), 1):
            for separator in _SEPARATORS:
                cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
                score = (len(known.intersection(map(fold, cells))), len(list(filter(str.strip, cells))))
                if score[0] and score > best and not (score[0] == best[0] and number > self.header_line):
                    best, self._headings, self.separator = score, cells, separator
                    self.header_line: int = number
            if best[0] == len(known):
                break
        if not best[0]:
            raise DeclarationError(f"{path}:1: found no header; start with the line {','.join(expected)}")
        self.header = _column_names(self._headings, [*possible, *expected])

    def place(self, line: int | None = None) -> str:
        return f"{self.path}:{line or self.header_line}"

    def check_header(self, names: Collection[str], optional: Collection[str] = ()) -> None:
        """Requires the named columns. Any other is ignored with a warning, unless it looks like a misspelt one."""
        mistakes = Mistakes()
        absent = [name for name in names if name not in self.header]
        missing = [name for name in absent if name not in optional]
        known = ", ".join(names)
        for heading in dict.fromkeys(self.header):
            if not heading or heading in names:
                continue
            remedy = suggest(heading, absent)
            if meant := [name for name in absent if repr(name) in remedy]:
                mistakes.add(f"{self.place()}: unknown column {brief(heading)}; {remedy}")
                missing = [name for name in missing if name not in meant]
            else:
                self.warnings.append(f"{self.place()}: the column {brief(heading)} is not read; kbake reads {known}")
        for name in missing:
            mistakes.add(f"{self.place()}: the column {name!r} is missing; add it")
        mistakes.check()

    @property
    def lines(self) -> list[int]:
        """The line of each row."""
        return self._body.lines

    def texts(self, name: str) -> list[str]:
        """A column's cells as they are written. Those of an absent column are empty."""
        if name in self._repeated:
            raise DeclarationError(f"{self.place()}: the column {brief(name)} appears twice; remove one")
        return self._body.columns.get(name) or [""] * len(self.lines)

    def column(self, name: str, convert: Callable[[str], T]) -> list[T]:
        """A column's values, each distinct text converted once. It is empty if a cell is faulty."""
        texts = self.texts(name)
        values: dict[str, T] = {}
        errors: dict[str, KbakeError] = {}
        for text in dict.fromkeys(texts):
            try:
                values[text] = convert(text)
            except KbakeError as error:
                errors[text] = error
                if len(self._faults) + len(errors) > MAX_MISTAKES:
                    break
        if not errors:
            return list(map(values.__getitem__, texts))
        faulty = zip(self.lines, texts, strict=True)
        faults = ((line, f"{name}: {errors[text]}") for line, text in faulty if text in errors)
        self._faults += islice(faults, MAX_MISTAKES)
        return []

    def check(self) -> None:
        """Raises the faults that were found in the rows, in the order of their lines."""
        Mistakes(*(f"{self.place(line)}: {message}" for line, message in sorted(self._faults))).check()

    def records(self, columns: Mapping[str, Callable[[str], T]]) -> list[tuple[int, tuple[T, ...]]]:
        """Each row's line, and its values in the order of `columns`."""
        self.check_header(columns)
        values = [self.column(name, convert) for name, convert in columns.items()]
        self.check()
        return list(zip(self.lines, zip(*values, strict=True), strict=True))

    @lazy_property
    def _repeated(self) -> set[str]:
        return {name for name, count in Counter(self.header).items() if count > 1}

    @lazy_property
    def _body(self) -> _Body:
        body = _Body([], {name: [] for name in self.header if name})
        positions = {name: position for position, name in enumerate(self.header) if name}
        rows = self._rows(body.lines)
        # Equal cells share one string, so that a large file takes little more memory than its text.
        shared: dict[str, str] = {}
        while some := list(zip(*islice(rows, _ROWS_AT_ONCE), strict=True)):
            for name, position in positions.items():
                texts = list(map(str.strip, some[position]))
                body.columns[name] += map(shared.setdefault, texts, texts)
        if len(body.lines) > 1 and _ends_in_totals(body.columns.values()):
            self.totals_line = body.lines.pop()
            self.warnings.append(f"{self.place(self.totals_line)}: row left out: it holds the totals of the others")
            for texts in body.columns.values():
                texts.pop()
        return body

    def _rows(self, lines: list[int]) -> Iterator[list[str]]:
        """The rows that hold data, each as wide as the header. Their lines are added to `lines`."""
        text = islice(io.StringIO(self._text, newline=""), self.header_line, None)
        # The added line comes back as an empty row, unless a quote that is never closed has swallowed it.
        reader = csv.reader(chain(text, [""]), delimiter=self.separator, skipinitialspace=True)
        width = len(self.header)
        unnamed = [position for position, name in enumerate(self.header) if not name]
        line, cells = self.header_line, []
        try:
            for cells in reader:
                start, line = line + 1, self.header_line + reader.line_num
                is_usual = len(cells) == width and not unnamed and cells[0][:1].isalnum()
                if cells != self._headings and (is_usual or self._fit(start, cells, unnamed)):
                    lines.append(start)
                    yield cells
            if cells:
                self._faults.append((start, "a quote opens in this row and is never closed; close it"))
        except csv.Error as error:
            self._faults.append((line + 1, f"{error}; check its quotes"))

    def _fit(self, line: int, cells: list[str], unnamed: Sequence[int]) -> bool:
        """Pads or trims a row to the header's width, and tells whether it holds data."""
        joined, width = "".join(map(str.strip, cells)), len(self.header)
        if not joined or _MARKDOWN.fullmatch(joined[:1000]) or len(self._faults) > MAX_MISTAKES:
            return False
        if cells[0].startswith("#"):
            if SPREADSHEET_ERROR.fullmatch(cells[0].strip()):
                self._faults.append((line, f"{brief(cells[0])} is a spreadsheet's error; fill in a value"))
            return False
        cells += [""] * (width - len(cells))
        if strays := "".join([*cells[width:], *(cells[position] for position in unnamed)]).strip():
            remedy = f"remove it, or put quotes round a cell that holds {self.separator!r}"
            self._faults.append((line, f"{brief(strays)} stands under no column; {remedy}"))
        del cells[width:]
        return not strays


def fold(name: str) -> str:
    """The form in which `Tile M`, `tile-m` and `tile_m` are equal."""
    return re.sub(r"[\s_-]+", "_", name.strip().strip('"').lower())


def _column_names(headings: Sequence[str], names: Sequence[str]) -> list[str]:
    headings = [heading.strip().strip('"') for heading in headings]
    exact = set(names).intersection(headings)
    by_fold = {fold(name): name for name in names if name not in exact}
    return [heading if heading in exact else by_fold.get(fold(heading), heading) for heading in headings]


def _ends_in_totals(columns: Collection[Sequence[str]]) -> bool:
    """Whether the last row is a label such as `Total`, with only the sums of the cells above beside it."""
    filled = [texts for texts in columns if texts[-1]]
    labels = [texts[-1] for texts in filled if TOTAL.fullmatch(texts[-1]) or _SUM.fullmatch(texts[-1])]
    if len(labels) != 1:
        return False
    if len(filled) == 1:
        return len(columns) > 1 and bool(TOTAL.fullmatch(labels[0]))
    return all(_ends_in_sum(texts) for texts in filled if texts[-1] != labels[0])


def _ends_in_sum(texts: Sequence[str]) -> bool:
    try:
        *parts, total = (float(text.replace(",", ".")) for text in texts if text)
    except ValueError:
        return False
    return bool(parts) and math.isclose(sum(parts), total, rel_tol=1e-4)
