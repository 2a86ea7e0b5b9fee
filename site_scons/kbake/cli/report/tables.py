"""Tables that page.js can sort and filter.

Only a table's first rows become elements, so that the page opens at once. All of its rows are also there as data.
A column holds its distinct texts in sorted order, and for each row the number of that row's text. So the script sorts
by comparing integers, and tries a filter once on each distinct text.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kbake.cli.report.markup import Html, json_data, tag
from kbake.model.quantity import show_bytes

ROWS_SHOWN = 100
_LONGEST_WORD = 20
_DIGITS = re.compile("[0-9]+")
_UNKNOWN = "\N{EN DASH}"

Cell = str | int | None
"""A column holds either texts, or integers with None for one that is not known."""


class Column(NamedTuple):
    heading: str
    style: str = "word"
    """The class of its cells: a `word` stays on one line, `prose` and `name` wrap, and a `number` is at the right."""
    show: Callable[[int], str] = str
    is_arch: bool = False
    """Whether its heading is an arch, so that a filter for another arch hides it."""


def size_column(heading: str) -> Column:
    return Column(heading, "number", show_bytes)


def table(
    name: str,
    label: str,
    columns: Sequence[Column],
    rows: Sequence[Sequence[Cell]],
    elements: Sequence[Html] | None = None,
) -> Html:
    """`elements` are the markup of all the rows, for a table whose cells hold more than their text."""
    columns = [_narrowed(column, (row[number] for row in rows)) for number, column in enumerate(columns)]
    if elements is None:
        elements = [tag("tr", *map(cell, columns, row)) for row in rows[:ROWS_SHOWN]]
    headings = tag(
        "tr", *(tag("th", each.heading, scope="col", class_=each.style, data_is_arch=each.is_arch) for each in columns)
    )
    markup = tag("table", tag("thead", headings), tag("tbody", *elements), class_=name)
    data = [_column_data(column, [row[number] for row in rows]) for number, column in enumerate(columns)]
    return tag(
        "div",
        tag(
            "p",
            tag(
                "input",
                type="search",
                placeholder="Filter",
                aria_label=f"Filter {label}",
                autocomplete="off",
                hidden="hidden",
            ),
            tag("output", f"{len(elements):,} of {len(rows):,} rows"),
            tag("span", class_="hint", role="status"),
            tag("span", "Scroll sideways for more columns.", class_="overflow", hidden="hidden"),
            class_="controls",
        ),
        tag("div", markup, class_="scroll", role="region", aria_label=label),
        tag("button", "Show more rows", class_="more", hidden="hidden"),
        json_data(data),
        class_="table",
        data_name=name,
        data_is_long=len(elements) < len(rows),
    )


def filter_words(**values: str) -> str:
    """The filter for those whole values."""
    return " ".join(f'{name}="{value}"' if " " in value else f"{name}={value}" for name, value in values.items())


def cell(column: Column, value: Cell) -> Html:
    return tag("td", _text(column, value), class_=column.style)


def _narrowed(column: Column, values: Iterable[Cell]) -> Column:
    """Prose is given room to wrap in, which a column of short texts would waste."""
    is_short = column.style == "prose" and all(len(str(value)) <= _LONGEST_WORD for value in values)
    return column._replace(style="word") if is_short else column


def _text(column: Column, value: Cell) -> str:
    return _UNKNOWN if value is None else value if isinstance(value, str) else column.show(value)


def _column_data(column: Column, values: Sequence[Cell]) -> dict[str, object]:
    distinct = sorted(set(values), key=_sort_key)
    ranks = {value: rank for rank, value in enumerate(distinct)}
    return {"texts": [_text(column, value) for value in distinct], "ranks": [ranks[value] for value in values]}


def _sort_key(value: Cell) -> tuple[int, str, str]:
    """The numbers within a text count as numbers too, so that tile=32 comes before tile=128."""
    if isinstance(value, str):
        return (0, _DIGITS.sub(lambda digits: digits[0].zfill(20), value.lower()), value)
    return (-1 if value is None else value, "", "")
