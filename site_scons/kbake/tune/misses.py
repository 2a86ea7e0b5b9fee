"""Reads the problems that a miss log holds. `archive/miss_log.py` writes it."""

import io
import json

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


def is_miss_log(disk: Disk, path: str) -> bool:
    return read_text(disk, path, MAX_BYTES).lstrip().startswith(LINE_START[:2].decode())


def read_misses(disk: Disk, path: str, package: str, solver: Solver, faults: list[str]) -> list[tuple[int, Problem]]:
    """Each distinct problem of the solver, with its line, on whichever GPU it was noted.

    A line that cannot be read is added to `faults` and stops nothing, because a full disk can have cut it short.
    """
    found: dict[tuple[Value, ...], tuple[int, Problem]] = {}
    others: set[str] = set()
    mistakes = Mistakes()
    for line, text in enumerate(io.StringIO(read_text(disk, path, MAX_BYTES), newline=None), 1):
        try:
            miss = decode(Miss, json.loads(text))
        except (ValueError, RecursionError) as error:
            faults += [f"{path}:{line}: the line is damaged ({error})"] if text.strip() else []
            continue
        if (miss.package, miss.solver) != (package, solver.name):
            others.add(f"{miss.solver} of {miss.package}")
            continue
        with mistakes.at(f"{path}:{line}"):
            problem = checked_problem(solver, miss.problem)
            found.setdefault(tuple(problem.values()), (line, problem))
    mistakes.check()
    if not found:
        held = f", only of {', '.join(sorted(others)[:20])}" if others else ""
        remedy = faults[0] if faults and not others else "use the package with it first"
        raise KbakeError(f"{path}: the log has no problem of {solver.name}{held}; {remedy}")
    return list(found.values())
