"""The `${expression}` of a text. `$${` stands for a literal `${`."""

import re
from collections.abc import Mapping

PLACEHOLDER = re.compile(r"""\$\$\{|\$\{(?:((?:[^}'"]|'[^']*'|"[^"]*")*+)\})?""")


def fill(text: str, values: Mapping[str, str]) -> str:
    """`values` holds each expression's value, by its text."""
    return PLACEHOLDER.sub(lambda match: "${" if match[1] is None else values[match[1].strip()], text)
