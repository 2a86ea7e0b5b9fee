"""A first declaration for each kernel of a module, from its parameters and its autotuner."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from math import prod
from types import ModuleType
from typing import Any

import triton

from kbake.backends.triton.worker.kernel import jit_functions
from kbake.backends.triton.worker.roles import Roles, returns_value
from kbake.model.outline import Outline, free_name, grid_comments, is_size

_FRACTION = re.compile(r"(?i)(.*_)?(eps(ilon)?|scale|scaling|alpha|beta|p|prob|lr|softcap|temperature)")
_LONGEST_CONDITION = 4000
_OPTION_DEFAULTS = {"waves_per_eu": 0, "matrix_instr_nonkdim": 0, "kpack": 1, "maxnreg": None}

Config = Mapping[str, int | str]


def outlines(module: ModuleType) -> Iterator[Outline]:
    """A function that returns a value, or that another one calls, is no kernel."""
    own = {name: each for name, each in jit_functions(module).items() if each.fn.__module__ == module.__name__}
    roles = {name: Roles(function) for name, function in own.items()}
    called = [callee for each in roles.values() for callee in each.callees]
    for name, function in own.items():
        if not (returns_value(function) or function in called):
            yield _outline(name, function, roles[name], getattr(module, name))


def _outline(entry: str, function: Any, roles: Roles, wrapper: Any) -> Outline:
    supplied = list[str]()
    configs, keys = list[Config](), list[str]()
    while wrapper is not function:
        supplied += getattr(wrapper, "values", ())
        keys += getattr(wrapper, "keys", ())
        configs = configs or _configs(getattr(wrapper, "configs", ()), function)
        wrapper = wrapper.fn
    values = {name: list(dict.fromkeys(each[name] for each in configs)) for name in (configs[0] if configs else ())}
    signature, defines, guessed = dict[str, str](), dict[str, object](), list[str]()
    for each in function.params:
        if each.name in values:
            defines[each.name] = f"${{{each.name}}}"
        elif not each.is_constexpr:
            signature[each.name] = each.annotation_type or _type(each.name, roles)
        elif not each.has_default or each.name in supplied:
            defines[each.name] = {"num_warps": 4, "num_stages": 2}.get(each.name, roles.constant(each.name))
            guessed.append(each.name)
    names = {name: free_name(name) for name in signature if name not in roles.tuples}
    integers = [name for name in names if signature[name][0] in "iu" and signature[name] != "u1"]
    sizes = [names[name] for name in integers if is_size(name)]
    items = {name: [f"{name}_{n}" for n in range(roles.tuples[name])] for name in signature if name in roles.tuples}
    sizes = [name for name in sizes if name in keys] or sizes
    solver = {
        "problem": dict.fromkeys(sizes, "int"),
        "params": values,
        "valid": _only_these(configs, values),
        "default": min(configs, key=_likely_size, default={}),
        "failed_candidates": "skip" * bool(configs),
        "arguments": [name for name in chain(names.values(), *items.values()) if name not in sizes],
    }
    kernel = {
        "entry": entry,
        "signature": {**signature, **{name: ["i32"] * len(each) for name, each in items.items()}},
        "defines": defines,
        "options": [f"{name}=${{{name}}}" for name in values if name not in defines],
        "args": {name: other for name, other in names.items() if name != other},
    }
    comments = ["To do: the types in `signature` are guesses. Add :16 where a value divides by 16, as the JIT would."]
    comments += [f"To do: these defines are guesses: {', '.join(guessed)}."] * bool(guessed)
    block = next((name for name in values if "BLOCK" in name.upper()), 64)
    return Outline(entry, solver, kernel, (*comments, *grid_comments(sizes, block)))


def _type(name: str, roles: Roles) -> str:
    if name in roles.pointers:
        return "*i64" if name in roles.tables else "*i32" if name in roles.indexes else "*fp32"
    return "fp32" if _FRACTION.fullmatch(name) else "i32"


def _configs(configs: Sequence[Any], function: Any) -> list[Config]:
    """A config that lacks a value gets the default of that parameter or option, or else is left out."""
    given = [each.all_kwargs() for each in configs]
    names = [name for name in dict.fromkeys(name for each in given for name in each) if name != "num_ctas"]
    names += ["num_ctas"] * any(each.get("num_ctas", 1) != 1 for each in given)
    defaults = _OPTION_DEFAULTS | {each.name: each.default for each in function.params if each.has_default}
    filled = [defaults | each for each in given]
    whole = [{name: _plain(each[name]) for name in names} for each in filled if each.keys() >= set(names)]
    return list({tuple(each.values()): each for each in whole}.values())


def _plain(value: object) -> int | str:
    if isinstance(value, triton.language.dtype):
        return next(f"tl.{name}" for name, each in vars(triton.language).items() if each is value)
    return value if isinstance(value, int | str) else repr(value)


def _likely_size(config: Config) -> int:
    """The default must fit every GPU, and the smallest config is likeliest to."""
    return prod(value or 1 for value in config.values() if isinstance(value, int))


def _only_these(configs: Sequence[Config], values: Mapping[str, Sequence[object]]) -> list[str]:
    varied = [name for name in values if values[name][1:]]
    condition = f"[{', '.join(varied)}] in {[[each[name] for name in varied] for each in configs]}"
    is_needed = configs and len(configs) < prod(map(len, values.values()))
    return [condition] if is_needed and len(condition) < _LONGEST_CONDITION else []
