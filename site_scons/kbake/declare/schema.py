"""Checks values against the JSON Schemas that ship, and words the errors."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, ValidationError

from kbake.model.domain import type_plain
from kbake.model.errors import DeclarationError, brief, suggest

_KINDS = {
    "object": "a mapping",
    "array": "a list",
    "string": "text",
    "integer": "an integer",
    "number": "a number",
    "boolean": "true or false",
    "null": "nothing",
}


def load_schema(name: str) -> Any:
    return json.loads((Path(__file__).parent.parent / "schemas" / f"{name}.schema.json").read_bytes())


def check_schema(schema: Any, data: Any, place: Callable[..., str]) -> None:
    """Raises every violation at once. `place(*keys)` says where a value stands."""
    errors = Draft202012Validator(schema).iter_errors(data)
    messages = [
        f"{place(*keys)}: {message}".removeprefix(": ") for error in errors for keys, message in _describe(error)
    ]
    if messages:
        raise DeclarationError(*dict.fromkeys(messages))


def _describe(error: ValidationError) -> Iterator[tuple[list[str | int], str]]:
    keys = list(error.absolute_path)
    found: Any = error.instance
    rule: Any = error.validator_value
    schema: Any = error.schema
    shown = "nothing" if found is None else brief(found)
    if error.validator == "additionalProperties":
        for key in found:
            if key not in schema["properties"]:
                yield [*keys, key], f"unknown key {brief(key)}; {suggest(key, schema['properties'])}"
    elif error.validator == "required":
        strays = [key for key in found if key not in schema.get("properties", found)]
        for key in rule:
            if key not in found and not any(repr(key) in suggest(stray, [key]) for stray in strays):
                yield keys, f"the key {key!r} is missing; add it"
    elif error.validator == "enum":
        yield keys, f"found {shown}; {suggest(found, rule)}"
    elif error.validator == "type":
        kinds = " or ".join(_KINDS[kind] for kind in ([rule] if isinstance(rule, str) else rule))
        quoted = isinstance(found, str) and "integer" in rule and type(type_plain(found)) is int
        yield keys, f"found {shown}; write {kinds}" + ", without quotes" * quoted
    elif error.validator == "pattern":
        yield keys, f"found {shown}; write {schema['title']}"
    elif error.validator in ("minimum", "maximum"):
        yield keys, f"found {shown}; the {error.validator} is {rule}"
    elif error.validator in ("minItems", "maxItems", "maxProperties"):
        bound = "at least" if error.validator == "minItems" else "at most"
        yield keys, f"found {len(found)} items; give {bound} {rule}"
    else:
        yield keys, error.message[:300]
