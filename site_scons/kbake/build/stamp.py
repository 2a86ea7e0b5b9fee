"""What is remembered of a finished unit."""

from typing import Any, NamedTuple


class Stamp(NamedTuple):
    """All that packing needs to know of a finished unit, as long as the store has its segment."""

    digest: str
    """Of the index, and so of the objects."""
    objects: bytes
    """Their SHA-256s, end to end."""
    summary: dict[str, Any]
    """The solver's entry in the manifest."""
    facts: dict[str, dict[str, str]]
    """By language."""
    warnings: tuple[str, ...]
