"""Decides whether the files that another checkout has read are the same in this one."""

import os
import re
from collections.abc import Mapping
from functools import partial

from kbake.model.errors import KbakeError
from kbake.model.files import WHERE_IT_LEADS, Search
from kbake.store.places import HOME, INSTALLED, OUTSIDE, PROJECT, Places, innermost
from kbake.store.snapshot import Inputs, Snapshot, State


def same_here(
    inputs: Inputs, folders: Mapping[str, str], places: Places, snapshot: Snapshot, *, by_python: bool
) -> Inputs | None:
    """The inputs as this checkout spells them; None unless they are unchanged. `folders` are the other's places."""
    here = partial(places.here, folders=folders)
    above = _above(folders[PROJECT]) if folders[PROJECT] != snapshot.root else set()
    moved = Inputs(
        {here(path): state for path, state in inputs.states.items() if path not in above},
        tuple([Search(tuple(map(here, each.folders)), each.names) for each in inputs.searches]),
        tuple([tuple(map(here, group)) for group in inputs.same_files]),
    )
    try:
        if snapshot.first_change(moved):
            return None
        if not (by_python and above):
            return moved
        states, searches = _other_meanings(inputs, folders, snapshot)
        present = snapshot.inputs([*moved.states, *states], [*moved.searches, *searches])
        return None if snapshot.first_change(present._replace(states={**moved.states, **states})) else present
    except (KbakeError, OSError):  # another user's files may be closed to this one
        return None


def _above(root: str) -> set[str]:
    """Resolving a path looks at each folder above the project, which tells the code nothing."""
    folders = [root[: slash.start()] for slash in re.finditer("/", root)]
    return {*folders, *(f"{folder}/." for folder in folders)}


def _other_meanings(
    inputs: Inputs, folders: Mapping[str, str], snapshot: Snapshot
) -> tuple[dict[str, State], list[Search]]:
    """Python code may have reached a path from the project's folder, or by its absolute name. Both must hold here."""
    root, above = folders[PROJECT], _above(folders[PROJECT])

    def other(path: str) -> str | None:
        if not path.startswith("/"):
            return None if path.endswith(WHERE_IT_LEADS) else os.path.join(root, path)
        if path in above or not (innermost(path, folders) or HOME).startswith((HOME, OUTSIDE)):
            return None
        ending = next(each for each in (WHERE_IT_LEADS, "/.", "/", "") if path.endswith(each))
        return os.path.normpath(os.path.join(snapshot.root, os.path.relpath(path, root))) + ending

    states = {}
    for path, state in inputs.states.items():
        if elsewhere := other(path):
            # The other checkout is often gone, and a far or installed file is seldom reached through `..`.
            is_near = path.startswith("/") and os.path.commonpath([path, root]) != "/" and not INSTALLED.search(path)
            if os.path.exists(elsewhere) or (is_near and innermost(path, folders) in (None, HOME)):
                states[elsewhere] = state
    outside = [(tuple(filter(None, map(other, each.folders))), each.names) for each in inputs.searches]
    return states, [Search(*each) for each in outside if each[0]]
