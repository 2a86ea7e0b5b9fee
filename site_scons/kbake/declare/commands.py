"""A section's `program`."""

from kbake.declare.document import Field
from kbake.model.errors import DeclarationError


def read_commands(field: Field) -> list[tuple[str, ...]]:
    """It is one command or a list of them, and none if the key is absent."""
    are_lists = {isinstance(item.data, list) for item in field}
    if len(are_lists) > 1:
        raise DeclarationError(f"{field.place}: words and lists are mixed; give one list of words, or a list of those")
    return [item.texts() for item in field] if True in are_lists else [field.texts()] if field else []
