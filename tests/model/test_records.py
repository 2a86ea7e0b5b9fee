"""Typed records read what earlier and later writers stored."""

from collections.abc import Mapping
from typing import NamedTuple

import pytest

from kbake.model.record import RecordError, as_plain, decode


class Inner(NamedTuple):
    count: int
    pair: tuple[str, int] | None = None


class Outer(NamedTuple):
    names: tuple[str | None, ...]
    parts: Mapping[str, Inner]
    last: Inner | None = None


VALUE = Outer(("a", None), {"x": Inner(1, ("p", 2))})


@pytest.mark.parametrize(
    "data",
    [
        {"names": ["a", None], "parts": {"x": {"count": 1, "pair": ["p", 2]}}},
        {"names": ["a", None], "parts": {"x": {"count": 1, "pair": ["p", 2, "later"], "later": 0}}, "later": {}},
        [["a", None], {"x": [1, ["p", 2], "later"]}, None, "later"],
        as_plain(VALUE),
    ],
)
def test_maps_and_lists_are_read_whatever_a_later_writer_added(data):
    found = decode(Outer, data)
    assert (found, type(found.parts["x"])) == (VALUE, Inner)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"names": []}, "the key 'parts' is missing"),
        ({"names": [1], "parts": {}}, "names: found an integer in place of nothing or text"),
        ({"names": [], "parts": {"x": [True]}}, "parts: x: count: found true or false in place of an integer"),
        ({"names": [], "parts": {"x": [1, ["p"]]}}, "parts: x: pair: found 1 items in place of 2"),
        ({"names": "ab", "parts": {}}, "names: found text in place of a list"),
    ],
)
def test_a_wrong_shape_is_refused_with_its_place(data, words):
    with pytest.raises(RecordError, match=words):
        decode(Outer, data)
