"""A table of named instances: the values of a parameter that is declared as `{table: FILE}`."""

import re
from collections.abc import Iterator

from kbake.declare.cells import ColumnReader, Commas, has_comma, has_fractions, is_formatted_integer
from kbake.declare.sheet import TOTAL, Sheet, fold
from kbake.model.domain import Domain
from kbake.model.errors import DeclarationError, KbakeError, brief
from kbake.model.expression import Value
from kbake.model.files import Files

_NOTES = re.compile("note|remark|comment|description", re.IGNORECASE)


def load_instances(files: Files, path: str, param: str, declaration: object, warnings: list[str]) -> Domain:
    """`declaration` is the content of solver.yaml. Its expressions say which columns matter, and how to spell them."""
    mention = re.compile(rf"\b{re.escape(param)}\s*\.\s*(\w+)")
    used = sorted({name for text in _texts(declaration) for name in mention.findall(text) if fold(name) != "name"})
    sheet = Sheet(files, path, ["name"], used)
    if "name" not in sheet.header:
        raise DeclarationError(f"{sheet.place()}: the column 'name' is missing; add it")
    names = sheet.texts("name")
    columns: dict[str, list[Value]] = {f"{param}.name": list(names)}
    uses_points = sheet.separator == "," or any(has_fractions(set(sheet.texts(column))) for column in used)
    for column in sheet.header:
        if column == "name" or not column.isidentifier() or (column not in used and sheet.header.count(column) > 1):
            continue
        texts = set(sheet.texts(column))
        reader = ColumnReader(texts, table_uses_points=uses_points)
        if column in used or _may_be_used(column, reader, texts):
            columns[f"{param}.{column}"] = sheet.column(column, reader.read)
        if column in used and reader.commas is Commas.PROBABLY_TEXT:
            _warn_of_commas(sheet, column)
    sheet.check()
    _check_names(sheet)
    warnings += sheet.warnings
    rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    return Domain(param, "table", tuple(names), dict(zip(names, rows, strict=True)))


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _may_be_used(column: str, reader: ColumnReader, texts: set[str]) -> bool:
    """Whether to keep a column that solver.yaml does not name, since a source's own `${...}` can still name it.

    Notes and measurements are dropped where they cannot be read, so that they do not stop a build.
    """
    try:
        for text in texts:
            reader.read(text)
    except KbakeError:
        return not _NOTES.match(column) and any(map(is_formatted_integer, texts))
    return True


def _warn_of_commas(sheet: Sheet, column: str) -> None:
    line, text = next(pair for pair in zip(sheet.lines, sheet.texts(column), strict=True) if has_comma(pair[1]))
    sheet.warnings.append(
        f"{sheet.place(line)}: {column}: {brief(text)} is read as text, with its comma; "
        "write a number with a decimal point, or put single quotes round text"
    )


def _check_names(sheet: Sheet) -> None:
    if not sheet.lines:
        raise DeclarationError(f"{sheet.place()}: the table has no rows; add an instance")
    seen: set[str] = set()
    for line, name in zip(sheet.lines, sheet.texts("name"), strict=True):
        if not name:
            raise DeclarationError(f"{sheet.place(line)}: name: the cell is empty; name the row, or remove it")
        if name in seen:
            raise DeclarationError(f"{sheet.place(line)}: name: {brief(name)} appears twice; give each row its own")
        if TOTAL.fullmatch(name):
            sheet.warnings.append(
                f"{sheet.place(line)}: {brief(name)} is read as an instance; remove the row if it holds totals"
            )
        seen.add(name)
