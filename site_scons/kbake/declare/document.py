"""A declaration file as plain values, each with its line."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

Data = str | int | bool | None | list["Data"] | dict[str, "Data"]
Keys = tuple[str | int, ...]


class Document(NamedTuple):
    path: str
    data: Data
    lines: Mapping[Keys, int]

    @property
    def top(self) -> "Field":
        return Field(self, (), self.data)

    def place(self, *keys: str | int) -> str:
        """`file:line: field`, for a message."""
        line = next(self.lines[keys[:n]] for n in range(len(keys), -1, -1) if keys[:n] in self.lines)
        field = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
        return f"{self.path}:{line}: {field}" if field else f"{self.path}:{line}"


class Field:
    """One value of a document that has passed its schema, and where it stands. An absent one holds None."""

    def __init__(self, document: Document, keys: Keys, data: Data) -> None:
        self.document = document
        self.keys = keys
        self.data = data

    def __bool__(self) -> bool:
        """Whether it is given."""
        return self.data is not None

    def __getitem__(self, key: str) -> "Field":
        return Field(self.document, (*self.keys, key), self.data.get(key) if isinstance(self.data, dict) else None)

    def __iter__(self) -> Iterator["Field"]:
        """The items of a list. Any other value stands for a list of one."""
        items = self.data if isinstance(self.data, list) else [self.data] if self else []
        return (Field(self.document, (*self.keys, number), item) for number, item in enumerate(items))

    @property
    def place(self) -> str:
        return self.document.place(*self.keys)

    def pairs(self) -> dict[str, "Field"]:
        return {key: self[key] for key in self.data} if isinstance(self.data, dict) else {}

    def value(self, default: str | int = "") -> str | int:
        return self.data if isinstance(self.data, str | int) else default

    def text(self, default: str = "") -> str:
        return str(self.value(default))

    def texts(self) -> tuple[str, ...]:
        return tuple(item.text() for item in self)
