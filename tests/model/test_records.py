"""Typed records read what earlier and later writers stored."""

import random
from collections.abc import Mapping, Sequence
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


class Long(NamedTuple):
    items: Sequence[Inner]


def test_a_long_list_is_checked_only_where_it_is_used():
    items = decode(Long, {"items": [[1], ["two"]]}).items
    assert (len(items), items[0], list(items[:1]), as_plain(items[:1])) == (
        2,
        Inner(1),
        [Inner(1)],
        as_plain([Inner(1)]),
    )
    for use in (list, lambda items: items[1]):
        with pytest.raises(RecordError, match="found text in place of an integer"):
            use(items)


def test_reading_a_whole_list_agrees_with_reading_each_item():
    def outcome(read, data):
        try:
            return read(decode(Long, [data]).items)
        except RecordError:
            return "refused"

    chance, outcomes = random.Random(1), []
    counts, pairs = [1, 2, 3, 4, True], [("p", 2), ("q", 3), ("p", 2, "later"), ["p", 2], None, ("p",), (2, "p")]
    for _ in range(2000):
        data = [
            (chance.choice(counts), chance.choice(pairs), "later")[: chance.choice([0, 1, 2, 2, 2, 3, 3])] for _ in "ab"
        ]
        outcomes.append(outcome(list, data))
        assert outcomes[-1] == outcome(lambda items: [items[0], items[1]], data), data
    assert 200 < outcomes.count("refused") < 1800
