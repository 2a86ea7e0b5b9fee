"""Properties that are worked out on first use.

`functools.cached_property` cannot serve. In Python 3.11 it holds one lock for all instances, which stays locked for
ever in a child that was forked meanwhile. From 3.12 on it holds none, so two threads can get different values.
"""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

Owner = TypeVar("Owner")
T = TypeVar("T")


class lazy_property(Generic[Owner, T]):
    """Takes no lock, so two threads may both work the value out."""

    def __init__(self, function: Callable[[Owner], T]) -> None:
        self._function = function

    def __get__(self, instance: Owner, owner: object = None) -> T:
        value = instance.__dict__[self._function.__name__] = self._function(instance)
        return value


class locked_property(lazy_property[Owner, T]):
    """A lazy property for a value that all threads must share, or whose making has an effect.

    One makes it, and the others wait.
    """

    def __get__(self, instance: Owner, owner: object = None) -> T:
        name, attributes = self._function.__name__, instance.__dict__
        with attributes.setdefault(f"lock of {name}", threading.RLock()):
            value: T = attributes[name] if name in attributes else super().__get__(instance)
            return value
