"""A CSV file, as spreadsheets save it: any usual separator, a title above the header, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from kbake.declare.text import read_text
from kbake.model.errors import DeclarationError, KbakeError, Mistakes, brief, suggest
from kbake.model.files import Files

MAX_BYTES = 256 << 20
MAX_TITLE_LINES = 50
MAX_MISTAKES = 1000
SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|ERROR!)")
_SEPARATORS = ",;\t|"


class Sheet:
    def __init__(self, files: Files, path: str, expected: Sequence[str]) -> None:
        """The header is the line, and the separator the one, that shows most of the expected columns."""
        self.path = path
        self._text = read_text(files, path, MAX_BYTES)
        if "\0" in self._text:
            raise DeclarationError(f"{path}: the file holds NUL bytes; save it as CSV with the encoding UTF-8")
        self._names = {_fold(name): name for name in expected} | {name: name for name in expected}
        best = (0, 0)
        for number, line in enumerate(islice(io.StringIO(self._text, newline=""), MAX_TITLE_LINES), 1):
            for separator in _SEPARATORS:
                cells = [self._column(cell) for cell in next(csv.reader([line[:100_000]], delimiter=separator))]
                score = (len(set(cells) & set(expected)), len(list(filter(None, cells))))
                if score[0] and score > best and not (score[0] == best[0] and number > self.header_line):
                    best, self.header, self._separator = score, cells, separator
                    self.header_line: int = number
        if not best[0]:
            raise DeclarationError(f"{path}:1: found no header; start with the line {','.join(expected)}")
        for name in self.header:
            if name and self.header.count(name) > 1:
                raise DeclarationError(f"{self.place()}: the column {brief(name)} appears twice; remove one")

    def place(self, line: int | None = None) -> str:
        return f"{self.path}:{line or self.header_line}"

    def _column(self, cell: str) -> str:
        cell = cell.strip().strip('"')
        return self._names.get(cell) or self._names.get(_fold(cell), cell)

    def records(
        self, columns: Mapping[str, Callable[[str], Any]], optional: Sequence[str] = ()
    ) -> Iterator[tuple[int, list[Any]]]:
        """Each row's line, and its cells in the order of `columns`, each distinct text converted once."""
        self._check_header(columns, optional)
        width = len(self.header)
        readers = [
            (name, self.header.index(name) if name in self.header else width, convert, dict[str, Any]())
            for name, convert in columns.items()
        ]
        mistakes = Mistakes()
        for line, cells in self._rows(mistakes):
            record = []
            for name, position, convert, seen in readers:
                text = cells[position]
                try:
                    if text not in seen:
                        seen[text] = convert(text.strip())
                    record.append(seen[text])
                except KbakeError as error:
                    mistakes.add(f"{self.place(line)}: {name}: {error}")
            if len(record) == len(readers):
                yield line, record
            elif len(mistakes) > MAX_MISTAKES:
                break
        mistakes.check()

    def distinct(self, columns: Sequence[str]) -> dict[str, set[str]]:
        """The texts that each column holds. Faulty rows are left for `records` to report."""
        found = [set[str]() for _ in self.header]
        for _, cells in self._rows(Mistakes()):
            for texts, cell in zip(found, cells, strict=False):
                texts.add(cell.strip())
        return {name: found[self.header.index(name)] for name in columns}

    def _check_header(self, columns: Mapping[str, object], optional: Sequence[str]) -> None:
        mistakes = Mistakes()
        remedies = {name: suggest(name, columns) for name in self.header if name and name not in columns}
        for name, remedy in remedies.items():
            mistakes.add(f"{self.place()}: unknown column {brief(name)}; {remedy}")
        for name in columns:
            if name not in (*self.header, *optional) and not any(repr(name) in r for r in remedies.values()):
                mistakes.add(f"{self.place()}: the column {name!r} is missing; add it")
        mistakes.check()

    def _rows(self, mistakes: Mistakes) -> Iterator[tuple[int, list[str]]]:
        """Rows of one more cell than the header: an absent optional column reads that empty cell."""
        lines = islice(io.StringIO(self._text, newline=""), self.header_line, None)
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
        width = len(self.header)
        unnamed = [position for position, name in enumerate(self.header) if not name]
        try:
            for cells in reader:
                line = self.header_line + reader.line_num
                if not "".join(cells).strip() or cells == self.header:
                    continue
                if cells[0].startswith("#"):
                    if SPREADSHEET_ERROR.fullmatch(cells[0].strip()):
                        mistakes.add(f"{self.place(line)}: {brief(cells[0])} is a spreadsheet's error; fill in a value")
                    continue
                cells += [""] * (width - len(cells))
                if strays := "".join([*cells[width:], *(cells[position] for position in unnamed)]).strip():
                    mistakes.add(
                        f"{self.place(line)}: {brief(strays)} stands under no column; remove it, "
                        f"or put quotes round a cell that holds {self._separator!r}"
                    )
                else:
                    yield line, [*cells[:width], ""]
        except csv.Error as error:
            mistakes.add(f"{self.place(self.header_line + reader.line_num)}: {error}; check its quotes")


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.lower())
