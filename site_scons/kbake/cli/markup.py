"""HTML in which all text is escaped unless it was made here."""

import base64
import hashlib
import json
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

ROWS_SHOWN = 100


class Html(str):
    """Text that is markup already."""


def tag(name: str, *children: object, **attributes: object) -> Html:
    """A trailing underscore lets a keyword be an attribute's name."""
    pairs = "".join(f' {key.rstrip("_")}="{escape(str(value))}"' for key, value in attributes.items() if value)
    body = "".join(child if isinstance(child, Html) else escape(str(child)) for child in children)
    return Html(f"<{name}{pairs}>" + ("" if name in ("meta", "input") else f"{body}</{name}>"))


def table(header: Iterable[object], rows: Iterable[Html], kind: str) -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell, scope="col") for cell in header)))
    return tag("div", tag("table", head, tag("tbody", *rows), class_=kind), class_="scroll")


def long_table(header: Sequence[str], rows: Sequence[Sequence[object]], kind: str) -> Html:
    """Only the first rows become elements, so the page opens at once; page.js searches and shows the rest."""
    first = table(header, (tag("tr", *(tag("td", cell) for cell in row)) for row in rows[:ROWS_SHOWN]), kind)
    if len(rows) <= ROWS_SHOWN:
        return first
    data = Html(json.dumps(rows, separators=(",", ":")).replace("<", "\\u003c"))
    return tag(
        "div",
        tag("input", type="search", placeholder="Filter by words", title="Filter by words", hidden="hidden"),
        first,
        tag("p", tag("output", f"{ROWS_SHOWN:,} of {len(rows):,} rows"), " ", tag("button", "More", hidden="hidden")),
        tag("script", data, type="application/json"),
        class_="long",
    )


def document(title: str, *body: Html) -> str:
    """Its policy lets the browser fetch nothing, and run no script but ours."""
    style, script = (files("kbake.cli").joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{checksum}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", **{"http-equiv": "Content-Security-Policy"}, content=policy),
        Html('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", Html(style)),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', *body, tag('script', Html(script))), lang='en')}\n"
