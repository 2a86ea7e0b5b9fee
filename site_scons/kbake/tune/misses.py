"""Reads the problems that a miss log holds. `archive/miss_log.py` writes it."""

import json
from contextlib import suppress

from kbake.archive.miss_log import LINE_START, Miss
from kbake.archive.select import checked_problem
from kbake.declare.sheet import MAX_BYTES
from kbake.declare.text import read_text
from kbake.model.errors import KbakeError, Mistakes
from kbake.model.expression import Value
from kbake.model.record import decode
from kbake.model.solver import Solver
from kbake.tune.outcome import Problem
from kbake.tune.sheets import Disk


def is_miss_log(path: str) -> bool:
    return read_text(Disk(), path, MAX_BYTES).lstrip().startswith(LINE_START[:2].decode())


def read_misses(path: str, package: str, solver: Solver) -> list[tuple[int, Problem]]:
    """Each distinct problem of the solver, with its line, on whichever GPU it was noted."""
    found: dict[tuple[Value, ...], tuple[int, Problem]] = {}
    others: set[str] = set()
    mistakes = Mistakes()
    for line, text in enumerate(read_text(Disk(), path, MAX_BYTES).split("\n"), 1):
        with suppress(ValueError, RecursionError):  # an empty line, or one that a full disk cut short
            miss = decode(Miss, json.loads(text))
            if (miss.package, miss.solver) != (package, solver.name):
                others.add(f"{miss.solver} of {miss.package}")
                continue
            with mistakes.at(f"{path}:{line}"):
                problem = checked_problem(solver, miss.problem)
                found.setdefault(tuple(problem.values()), (line, problem))
    mistakes.check()
    if not found:
        held = f", only of {', '.join(sorted(others)[:20])}" if others else ""
        raise KbakeError(f"{path}: the log has no problem of {solver.name}{held}; use the package with it first")
    return list(found.values())
