"""HTML in which all text is escaped unless it was made here."""

import base64
import hashlib
import json
from html import escape
from importlib.resources import files


class Html(str):
    """Text that is markup already."""


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """Makes an element.

    In an attribute's name, an underscore stands for a hyphen, and a trailing one lets a keyword be the name.
    """
    pairs = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items() if value
    )
    body = "".join(child if isinstance(child, Html) else escape(str(child)) for child in children)
    return Html(f"<{name}{pairs}>" + ("" if name in ("meta", "input") else f"{body}</{name}>"))


def json_data(data: object) -> Html:
    """Data for page.js. With no `<` in it, nothing can end the element early."""
    return tag("script", Html(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")), type="application/json")


def document(title: str, *body: Html) -> str:
    """Makes the page. Its policy lets the browser fetch nothing, and run no script but ours."""
    style, script = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    checksum = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{checksum}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html(style)),
    )
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', *body, tag('script', Html(script))), lang='en')}\n"
