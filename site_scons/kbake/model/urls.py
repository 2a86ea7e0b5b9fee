"""URLs in messages."""

import re


def without_secrets(text: str) -> str:
    """A URL as messages give it: with no user, password or query."""
    if not (url := re.fullmatch(r"(.*?[a-z0-9])(:/+)(.*)", text, re.DOTALL | re.IGNORECASE)):
        return text
    scheme, separator, rest = url.groups()
    user, _, place = rest.rpartition("@")
    # With a ? before the last @, a password cannot be told from a query.
    return scheme + separator + ("..." if re.search("[?#]", user) else re.split("[?#;]", place)[0])
