"""Properties that are worked out on first use."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kbake.model.lazy import locked_property


class Holder:
    def __init__(self, make):
        self._make = make

    @locked_property
    def value(self):
        return self._make()


def test_threads_that_ask_at_once_share_one_value():
    holder = Holder(lambda: time.sleep(0.1) or object())
    with ThreadPoolExecutor(8) as pool:
        values = list(pool.map(lambda _: holder.value, range(8)))
    assert set(values) == {holder.value}


def test_one_instance_does_not_wait_for_another():
    both_have_started = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda _: Holder(both_have_started.wait).value, range(2))) == {0, 1}


def test_a_failure_is_not_remembered():
    holder = Holder(map(int, ["no number", "7"]).__next__)
    with pytest.raises(ValueError, match="no number"):
        assert holder.value
    assert holder.value == 7
