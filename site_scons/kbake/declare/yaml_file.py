"""Reads a YAML file into a `Document`, within stated limits."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from kbake.declare.document import Data, Document, Keys
from kbake.declare.text import read_text
from kbake.model.domain import type_plain
from kbake.model.errors import DeclarationError, brief
from kbake.model.files import Files

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000


def load_document(files: Files, path: str) -> Document:
    text = read_text(files, path, MAX_BYTES)
    refuse_no_break_space(path, text)
    try:
        builder = _Builder(path, yaml.parse(text, Loader=yaml.BaseLoader))
        return Document(path, builder.document(), builder.lines)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        shown = "".join(text.splitlines()[line - 1 : line]).strip()
        if "\\t" in str(error.problem):
            remedy = "indent with spaces"
        elif "flow" in str(error.context):
            remedy = "inside [ ] or { }, put quotes round an item that has a comma or a brace"
        else:
            remedy = "check the indentation, and put quotes round text that has YAML's punctuation"
        raise DeclarationError(f"{path}:{line}: {error.problem} in {brief(shown)}; {remedy}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DeclarationError(f"{path}:{line}: control character {error.character:#x}; remove it") from None
    except (ValueError, OverflowError):  # PyYAML passes an escape's number to chr() unchecked
        if not (escape := re.search(r"\\U(?!000|0010)[0-9A-Fa-f]{8}", text)):
            raise
        line = text.count("\n", 0, escape.start()) + 1
        raise DeclarationError(f"{path}:{line}: {escape[0]} is no character; write \\\\ for a backslash") from None


def refuse_no_break_space(path: str, text: str) -> None:
    """Text copied from a web page has them where YAML needs a space, and YAML's own errors then mislead."""
    if "\N{NO-BREAK SPACE}" in text:
        for number, line in enumerate(text.splitlines(), 1):
            if re.match(r"[ -]*([\w.]+:)?\N{NO-BREAK SPACE}", line):
                raise DeclarationError(f"{path}:{number}: a no-break space in {brief(line)}; type a plain space")


class _Builder:
    """Builds values from the parser's events, so that the limits hold before anything is expanded."""

    def __init__(self, path: str, events: Iterator[Any]) -> None:
        self.lines: dict[Keys, int] = {(): 1}
        self._path = path
        self._events = events
        self._anchors: dict[str, tuple[Data, int, int]] = {}
        self._count = 0
        self._deepest = 0

    def document(self) -> Data:
        next(self._events)
        if isinstance(next(self._events), yaml.StreamEndEvent):
            raise DeclarationError(f"{self._path}: the file holds only comments; declare something in it")
        data = self._value(next(self._events), ())
        next(self._events)
        if not isinstance(event := next(self._events), yaml.StreamEndEvent):
            raise self._error(event, "a second YAML document starts here; remove the ---")
        return data

    def _error(self, event: Any, message: str) -> DeclarationError:
        return DeclarationError(f"{self._path}:{event.start_mark.line + 1}: {message}")

    def _spend(self, event: Any, values: int, depth: int) -> None:
        self._count += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._error(event, f"nested over {MAX_DEPTH} deep; flatten it")
        if self._count > MAX_VALUES:
            raise self._error(event, f"over {MAX_VALUES} values, aliases written out; use a table instead")

    def _value(self, event: Any, keys: Keys) -> Data:
        self.lines.setdefault(keys, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no finished anchor; define it above")
            value, count, height = self._anchors[event.anchor]
            self._spend(event, count, len(keys) + height)
            return value
        if event.tag:
            raise self._error(event, f"the tag {brief(event.tag)} is not supported; quote the text")
        before, deepest, self._deepest = self._count, self._deepest, 0
        self._spend(event, 1, len(keys))
        if isinstance(event, yaml.ScalarEvent):
            text = self._text(event)
            value = text if event.style else type_plain(text) if text else None
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, (*keys, n)) for n, item in enumerate(self._items())]
        else:
            value = self._mapping(keys)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - before, self._deepest - len(keys))
        self._deepest = max(self._deepest, deepest)
        return value

    def _text(self, event: yaml.ScalarEvent) -> str:
        """A scalar's text. JSON escapes a character above U+FFFF as two surrogates, which PyYAML leaves apart."""
        if "\0" in event.value:
            raise self._error(event, f"{brief(event.value)} holds a NUL character; remove it")
        try:
            return event.value.encode("utf-16-le", "surrogatepass").decode("utf-16-le")
        except UnicodeDecodeError:
            raise self._error(event, f"{brief(event.value)} holds half of an escaped character; remove it") from None

    def _items(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, keys: Keys) -> dict[str, Data]:
        merged: dict[str, Data] = {}
        own: dict[str, Data] = {}
        for key in self._items():
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "a key must be plain text; put quotes round text that has braces")
            if (text := self._text(key)) in own:
                raise self._error(key, f"the key {brief(text)} appears twice; remove one")
            self.lines[(*keys, text)] = key.start_mark.line + 1 if key.start_mark else 1
            value = self._value(next(self._events), (*keys, text))
            if text != "<<":
                own[text] = value
                continue
            for base in value if isinstance(value, list) else [value]:
                if not isinstance(base, dict):
                    raise self._error(key, f"<< merges mappings, not {brief(base)}")
                merged |= {name: each for name, each in base.items() if name not in merged}
        return merged | own
