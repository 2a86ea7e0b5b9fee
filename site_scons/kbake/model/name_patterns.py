"""Recognises the names of solvers and targets. An idle build needs this, but not the code that makes names."""

import re

from kbake.model.errors import KbakeError
from kbake.model.target import TargetId

SOLVER_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,119}"


def split_target_name(name: str) -> tuple[str, TargetId] | None:
    """The solver and arch of a target's name; None for any other word."""
    match = re.fullmatch(rf"({SOLVER_NAME})\.([a-z0-9_-]+)\.cu[0-9]+\.[\w-]+", name)
    if not match:
        return None
    arch = re.sub(r"-(sramecc|xnack)-(on|off)", lambda m: f":{m[1]}{'+' if m[2] == 'on' else '-'}", match[2])
    try:
        return match[1], TargetId.parse(arch)
    except KbakeError:
        return None
