"""A property that is worked out on first use, with no lock."""

from collections.abc import Callable
from typing import Generic, TypeVar

Owner = TypeVar("Owner")
T = TypeVar("T")


class lazy_property(Generic[Owner, T]):
    """As `functools.cached_property` is from Python 3.12 on.

    That of 3.11 holds one lock for all instances, which stays locked for ever in a child that was forked meanwhile.
    Here two threads may both work the value out.
    """

    def __init__(self, function: Callable[[Owner], T]) -> None:
        self._function = function

    def __get__(self, instance: Owner, owner: object = None) -> T:
        value = instance.__dict__[self._function.__name__] = self._function(instance)
        return value
