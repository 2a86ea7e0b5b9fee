"""Spells the constants of a kernel as JSON, each with its type, and reads them back without running anything."""

import dataclasses
import os
import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITCallable

from kbake.model.errors import KbakeError, brief


def name_of(thing: Any) -> str:
    """A function or class as `module:qualified.name`. A script has the name under which it could be imported."""
    module = thing.__module__
    if module in ("__main__", "__mp_main__"):
        main = sys.modules[module]
        module = (
            main.__spec__.name if main.__spec__ else os.path.basename(getattr(main, "__file__", "")).removesuffix(".py")
        )
    return f"{module or '__main__'}:{thing.__qualname__}"


def spell(value: Any) -> Any:
    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return {"float": repr(value)}
    if kind is tl.constexpr:
        return {"constexpr": spell(value.value)}
    if kind is tl.dtype:
        return {"dtype": value.name}
    if kind is list:
        return list(map(spell, value))
    if isinstance(value, tuple):
        return {"tuple": list(map(spell, value)), **({} if kind is tuple else {"class": name_of(kind)})}
    if isinstance(value, JITCallable):
        return {"function": name_of(value.fn)}
    if hasattr(kind, "__members__"):
        return {"member": value.name, "class": name_of(kind)}
    if dataclasses.is_dataclass(kind):
        return {"fields": {name: spell(each) for name, each in vars(value).items()}, "class": name_of(kind)}
    if getattr(value, "__triton_builtin__", False):
        return {"builtin": name_of(value)}
    return {"unknown": kind.__qualname__}


def read(spelt: Any, find_function: Callable[[str], Any]) -> Any:
    """Only classes that the program has imported are found, and none of their own code is called."""

    def inner(each: Any) -> Any:
        return read(each, find_function)

    match spelt:
        case list():
            return list(map(inner, spelt))
        case {"float": str(text)}:
            return float(text)
        case {"constexpr": value}:
            return tl.constexpr(inner(value))
        case {"dtype": str(name)}:
            return tl.dtype(name)
        case {"tuple": list(items)}:
            return tuple.__new__(_imported(spelt["class"]) if "class" in spelt else tuple, map(inner, items))
        case {"function": str(name)}:
            return find_function(name)
        case {"member": str(member), "class": str(name)}:
            return _imported(name).__members__[member]
        case {"fields": dict(fields), "class": str(name)} if dataclasses.is_dataclass(kind := _imported(name)):
            made = object.__new__(kind)  # type: ignore[arg-type]
            vars(made).update({field: inner(each) for field, each in fields.items()})
            return made
        case {"builtin": str(name)} if getattr(_imported(name), "__triton_builtin__", False):
            return _imported(name)
        case dict():
            raise KbakeError(f"its constant {brief(spelt)} cannot be made again from a recording")
    return spelt


def _imported(name: str) -> Any:
    module, _, path = name.partition(":")
    return reduce(getattr, path.split("."), sys.modules.get(module) or sys.modules["__main__"])
