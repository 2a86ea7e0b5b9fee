"""Reads Kernel Tuner's cache files. Each has every measurement of one kernel, for one problem size on one GPU."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kbake.importers.destination import Destination
from kbake.importers.draft import Draft
from kbake.importers.input_file import files_in, open_input, parse_json
from kbake.importers.result import ImportResult, RowCounts
from kbake.model.errors import KbakeError, brief
from kbake.model.expression import Value
from kbake.model.outline import free_name
from kbake.model.record import RecordError, decode
from kbake.model.target import TargetId

_MAX_BYTES = 2 << 30


class _Cache(NamedTuple):
    device_name: str
    kernel_name: str
    tune_params: Mapping[str, tuple[object, ...]]
    cache: Mapping[str, Mapping[str, Any]]
    problem_size: object = ()
    objective: str = "time"


def read_kernel_tuner(
    paths: Sequence[str], arch: TargetId | None, num_cu: int | None, output: Destination
) -> ImportResult:
    result, winners = ImportResult(), dict[object, tuple[RowCounts, int]]()
    for path in files_in(paths, (".json",)):
        cache = _read(path)
        if not (device := output.device_named(cache.device_name, arch, num_cu)):
            raise KbakeError(f"{path}: no profile has the model {brief(cache.device_name)}; give --arch and --num-cu")
        result.files.append(counts := RowCounts(path, "Kernel Tuner cache", device, "entry"))
        timed = []
        for number, entry in enumerate(cache.cache.values(), 1):
            is_whole = entry.keys() >= cache.tune_params.keys() and not entry.get("__error__")
            if is_whole and isinstance(time := entry.get("time"), int | float) and 0 < time < math.inf:
                timed.append((time, number, tuple(_value(entry[name]) for name in cache.tune_params)))
            else:
                counts.leave_out("it has no time, as it failed or was not valid", number)
        if not timed:
            continue
        (time, number, config), *slower = sorted(timed, key=lambda each: each[:2])
        problem = _problem(cache.problem_size)
        draft = _draft(result, cache, problem, path)
        times, pattern = draft.times.setdefault(device, {}), tuple(problem.values())
        if pattern in times and float(times[pattern]) <= time:
            slower.append((time, number, config))
        else:
            draft.rows.setdefault(device, {})[pattern], times[pattern] = config, f"{time:.6g}"
            if earlier := winners.get(key := (id(draft), device, pattern)):
                earlier[0].imported = 0
                earlier[0].leave_out("another config is faster", earlier[1])
            counts.imported, winners[key] = 1, (counts, number)
        for _, number, _ in slower:
            counts.leave_out("another config is faster", number)
        if cache.objective != "time":
            result.notes.append(f"{path} was tuned for {brief(cache.objective)}, and its fastest config is imported")
    return result


def _read(path: str) -> _Cache:
    """Kernel Tuner closes its last two brackets only when it ends, and takes a file without them."""
    with open_input(path) as file:
        text = file.text(_MAX_BYTES).strip()
    is_open = text.endswith((",", "{"))
    try:
        return decode(_Cache, parse_json(path, text.removesuffix(",") + "}}" * is_open))
    except RecordError as error:
        raise KbakeError(f"{path}: {error}; give a cache file of Kernel Tuner's") from None


def _value(value: object) -> Value:
    return value if isinstance(value, int | str) else str(value)


def _problem(size: object) -> dict[str, int]:
    """A size that is a function or an expression tells nothing, and its row then serves every problem."""
    sizes = size if isinstance(size, list) else [size]
    names = [f"problem_size_{axis}" for axis in "xyz"] if sizes[1:] else ["problem_size"]
    return {name: each for name, each in zip(names, sizes, strict=False) if type(each) is int}


def _draft(result: ImportResult, cache: _Cache, problem: Mapping[str, int], path: str) -> Draft:
    solver = re.sub(r"[^A-Za-z0-9_]+", "_", cache.kernel_name)[:100].strip("_") or "kernel"
    if odd := [name for name in cache.tune_params if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name)]:
        raise KbakeError(f"{path}: {brief(odd[0])} cannot name a parameter; use letters, digits and _")
    params = {free_name(name, ["gpu"]): list(map(_value, values)) for name, values in cache.tune_params.items()}
    draft = result.drafts.setdefault(solver, Draft(f"{solver}, tuned by Kernel Tuner", dict.fromkeys(problem, "int")))
    if list(draft.problem) != list(problem) or (draft.params and draft.params != list(params)):
        raise KbakeError(f"{path}: an earlier file tunes {solver} with other names; import this into another --output")
    for name, values in params.items():
        earlier = draft.own_params.get(name)
        draft.own_params[name] = list(dict.fromkeys([*(earlier if isinstance(earlier, list) else ()), *values]))
    return draft
