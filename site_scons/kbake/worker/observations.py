"""Turns the observer's events into the paths that a result depends on."""

import json
import os
from collections.abc import Iterable, Mapping
from importlib.machinery import all_suffixes
from typing import NamedTuple

from kbake.model.files import WHERE_IT_LEADS, Search
from kbake.worker import observer
from kbake.worker.observer import LISTED, LOOKED_FOR, MODULE, READ, SEARCHED, STARTED, WATCHED, WRITTEN, Event
from kbake.worker.starting import startup_variables


class Observations(NamedTuple):
    """Paths are absolute, and spelt as a snapshot takes them."""

    read: tuple[str, ...]
    """Files that were opened or imported, or would have been if they were there."""
    looked_at: tuple[str, ...]
    """Files and folders that were looked for, and folders that were listed."""
    watched: tuple[str, ...]
    searches: tuple[Search, ...]
    is_complete: bool
    """It is False if another program ran, or the code changed a file that it had read."""


def observing_variables(log: str, variables: Mapping[str, str]) -> dict[str, str]:
    """The observer starts last, so that it does not see what kbake's own code imports."""
    return {**startup_variables(observer.__file__, variables), observer.LOG_VARIABLE: log}


def read_log(log: str) -> Observations | None:
    """What the log says. It is None if no Python wrote it, as under `python -I`."""
    try:
        with open(log, encoding="ascii") as file:
            return summarise(Event(*json.loads(line)) for line in file)
    except FileNotFoundError:
        return None


def summarise(events: Iterable[Event]) -> Observations:
    paths: dict[str, dict[str, None]] = {kind: {} for kind in (READ, LOOKED_FOR, WATCHED, WRITTEN)}
    names: dict[str, dict[str, None]] = {}
    is_complete = True
    for kind, path, name in events:
        if kind == SEARCHED:
            spellings = [f"{name}/__init__.py", *(name + suffix for suffix in all_suffixes())]
            names.setdefault(os.path.join(path, ""), {}).update(dict.fromkeys(spellings))
        elif kind == STARTED or (kind == WRITTEN and path in paths[READ]):
            is_complete = False
        if kind in (READ, MODULE) and path not in paths[WRITTEN]:
            paths[READ][path] = None
        elif kind == LOOKED_FOR:
            paths[kind] |= dict.fromkeys(
                [path, os.path.join(path, "."), *[path + WHERE_IT_LEADS] * os.path.islink(path)]
            )
        elif kind == LISTED:
            paths[LOOKED_FOR] |= dict.fromkeys([os.path.join(path, ""), os.path.join(path, ".")])
        elif kind in (WATCHED, WRITTEN):
            paths[kind][path] = None
    read, looked_at, watched = (
        tuple(path for path in paths[kind] if path not in paths[WRITTEN] and _may_be_read(path))
        for kind in (READ, LOOKED_FOR, WATCHED)
    )
    searches = tuple(Search((folder,), tuple(each)) for folder, each in names.items() if _may_be_read(folder))
    return Observations(read, looked_at, watched, searches, is_complete)


def _may_be_read(path: str) -> bool:
    """What the code had no right to read tells it nothing, and would stop the build that hashes it."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return os.access(path, os.R_OK)
