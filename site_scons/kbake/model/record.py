"""Turns plain JSON or MessagePack data into typed records, and back.

A record is a `NamedTuple`, stored as a map or as a list. Unknown keys and extra items are ignored, and a field with a
default may be absent. So a later kbake can add a field, and both it and this one read the old data and the new.
A field that is a `Sequence` becomes a `LazyList`, whose items are checked only when they are used.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from operator import itemgetter
from types import NoneType, UnionType
from typing import Any, ForwardRef, TypeVar, cast, get_args, get_origin, get_type_hints, overload

T = TypeVar("T")
U = TypeVar("U")
_Decoder = Callable[[object], object]

_KINDS: dict[type, str] = {
    str: "text",
    int: "an integer",
    float: "a number",
    bool: "true or false",
    bytes: "bytes",
    NoneType: "nothing",
    list: "a list",
    tuple: "a list",
    dict: "a map",
}


class RecordError(ValueError):
    """The data does not have the record's shape."""


class LazyList(Sequence[T]):
    """A long list, of which a reader may need one item. Using an item raises `RecordError` if its shape is wrong."""

    def __init__(self, kind: type[T], items: tuple[object, ...]) -> None:
        self._kind = kind
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        if isinstance(index, slice):
            return LazyList(self._kind, self._items[index])
        return decode(self._kind, self._items[index])

    def __iter__(self) -> Iterator[T]:
        return iter(cast("Sequence[T]", _decode_all(self._kind, self._items)))

    def unchecked(self, kind: type[U], field: str) -> Iterator[U]:
        """One field of records that are stored as lists, for a table in which to look a record up."""
        return map(itemgetter(vars(self._kind)["_fields"].index(field)), cast("Sequence[Sequence[U]]", self._items))


def decode(kind: type[T], data: object) -> T:
    """Checks all of `data` against `kind`: a record, a `tuple`, a `Mapping`, a plain type, or a union of these."""
    return cast(T, _decoder(cast(object, kind))(data))


def as_plain(value: object) -> object:
    """A value as JSON would hold it, with each record as a map."""
    if isinstance(value, tuple) and (fields := getattr(value, "_fields", None)):
        return {name: as_plain(item) for name, item in zip(fields, value, strict=True)}
    if isinstance(value, tuple | list | LazyList):
        return [as_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: as_plain(item) for key, item in value.items()}
    return value


@cache
def _decoder(kind: object) -> _Decoder:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind in (object, Any):
        return lambda data: data
    if plain := _plain_types(kind):
        return lambda data: _expect(data, plain)
    if origin is tuple:
        return _repeated(arguments[0]) if arguments[-1] is ... else _fixed(arguments)
    if origin in (Sequence, LazyList):
        return lambda data: LazyList(arguments[0], _items(data))
    if origin in (dict, Mapping):
        return _mapping(*arguments)
    if origin is None:
        return _record(cast(type, kind))
    (present,) = (each for each in arguments if each is not NoneType)
    inner = _decoder(present)
    return lambda data: None if data is None else inner(data)


def _decode_all(kind: object, items: Sequence[object]) -> Sequence[object]:
    """Checks records a field at a time, which takes a fraction of the time of a call for each value."""
    if _need_no_decoding(kind, items):
        return items
    if hasattr(kind, "_make") and items and set(map(type, items)) == {tuple}:
        hints = _hints(kind)
        columns = list(zip(*cast("Sequence[tuple[object, ...]]", items), strict=False))
        if len(columns) >= len(hints):
            checked = [_decode_all(hint, column) for hint, column in zip(hints.values(), columns, strict=False)]
            return list(map(kind._make, zip(*checked, strict=True)))
    return list(map(_decoder(kind), items))


def _need_no_decoding(kind: object, items: Sequence[object]) -> bool:
    """Whether the items are plain values, or tuples of them, and are of that kind already."""
    types, arguments = set(map(type, items)), get_args(kind)
    if get_origin(kind) is not tuple or types != {tuple}:
        return types <= _plain_types(kind)
    tuples = cast("Sequence[tuple[object, ...]]", items)
    if arguments[-1] is ...:
        return _need_no_decoding(arguments[0], list(chain.from_iterable(tuples)))
    return set(map(len, tuples)) == {len(arguments)} and all(
        map(_need_no_decoding, arguments, zip(*tuples, strict=True))
    )


def _plain_types(kind: object) -> frozenset[type]:
    """The types that a kind allows.

    The result is empty unless the kind is a plain type or a union of them. Those are checked without a call for each
    value.
    """
    members = get_args(kind) if isinstance(kind, UnionType) else (kind,)
    return frozenset(cast("tuple[type, ...]", members)) if all(each in _KINDS for each in members) else frozenset()


def _expect(data: object, types: frozenset[type]) -> object:
    if type(data) not in types:
        raise _mismatch(data, " or ".join(sorted(_KINDS[each] for each in types)))
    return data


def _mismatch(data: object, expected: str) -> RecordError:
    return RecordError(f"found {_KINDS.get(type(data), 'something else')} in place of {expected}")


def _items(data: object) -> tuple[object, ...]:
    if not isinstance(data, tuple | list):
        raise _mismatch(data, "a list")
    return tuple(data)


def _repeated(kind: object) -> _Decoder:
    plain, item = _plain_types(kind), _decoder(kind)

    def decode_items(data: object) -> object:
        items = _items(data)
        return items if plain and plain.issuperset(map(type, items)) else tuple(map(item, items))

    return decode_items


def _fixed(kinds: tuple[object, ...]) -> _Decoder:
    decoders = [_decoder(kind) for kind in kinds]

    def decode_items(data: object) -> object:
        if len(items := _items(data)) < len(decoders):
            raise RecordError(f"found {len(items)} items in place of {len(decoders)}")
        return tuple([decoder(item) for decoder, item in zip(decoders, items, strict=False)])

    return decode_items


def _mapping(key_kind: object, value_kind: object) -> _Decoder:
    key, value = _decoder(key_kind), _decoder(value_kind)
    plain_keys, plain_values = _plain_types(key_kind), _plain_types(value_kind)

    def decode_pairs(data: object) -> object:
        if not isinstance(data, dict):
            raise _mismatch(data, "a map")
        if plain_keys.issuperset(map(type, data)) and plain_values.issuperset(map(type, data.values())):
            return data
        return {key(name): _named(name, value, item) for name, item in data.items()}

    return decode_pairs


def _hints(kind: object) -> Mapping[str, object]:
    """`get_type_hints` is slow enough to show in a first `select`, and only annotations that are text need it."""
    hints: Mapping[str, object] = kind.__annotations__
    return get_type_hints(kind) if any(map(_has_text, hints.values())) else hints


def _has_text(hint: object) -> bool:
    return isinstance(hint, str | ForwardRef) or any(map(_has_text, getattr(hint, "__args__", ())))


def _record(kind: type) -> _Decoder:
    decoders = {name: _decoder(hint) for name, hint in _hints(kind).items()}
    required = [name for name in decoders if name not in vars(kind)["_field_defaults"]]

    def decode_fields(data: object) -> object:
        fields = data if isinstance(data, dict) else dict(zip(decoders, _items(data), strict=False))
        for name in required:
            if name not in fields:
                raise RecordError(f"the key {name!r} is missing")
        return kind(**{name: _named(name, each, fields[name]) for name, each in decoders.items() if name in fields})

    return decode_fields


def _named(name: object, decoder: _Decoder, data: object) -> object:
    try:
        return decoder(data)
    except RecordError as error:
        raise RecordError(f"{str(name)[:60]}: {error}") from None


def to_json(record: object) -> str:
    return json.dumps(as_plain(record))


def from_json(kind: type[T], text: str | bytes) -> T:
    return decode(kind, json.loads(text))
