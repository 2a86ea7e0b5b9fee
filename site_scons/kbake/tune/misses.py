"""Reads the problems that a miss log holds. `archive/miss_log.py` writes it."""

import json
from codecs import BOM_UTF8

from kbake.archive.miss_log import LINE_START, Miss
from kbake.archive.select import checked_problem
from kbake.declare.sheet import MAX_BYTES
from kbake.model.errors import KbakeError, brief
from kbake.model.expression import Value
from kbake.model.record import decode
from kbake.model.solver import Solver
from kbake.tune.outcome import Problem
from kbake.tune.sheets import Disk


def is_miss_log(disk: Disk, path: str) -> bool:
    """Whether a file is a miss log, also one that has been edited, or whose first line was cut short.

    No column's name starts with a brace.
    """
    return disk.read(path, MAX_BYTES).removeprefix(BOM_UTF8).lstrip().startswith(LINE_START[:1])


def read_misses(disk: Disk, path: str, package: str, solver: Solver, faults: list[str]) -> list[tuple[int, Problem]]:
    """Each distinct problem of the solver, with its line, on whichever GPU it was noted.

    A line that cannot be used is added to `faults` and stops nothing. A full disk can have cut it short, even inside a
    character, and an earlier version of the package can have had other fields.
    """
    found: dict[tuple[Value, ...], tuple[int, Problem]] = {}
    others: set[str] = set()
    for line, data in enumerate(disk.read(path, MAX_BYTES).splitlines(), 1):
        try:
            if isinstance(noted := json.loads(data.decode("utf-8-sig")), dict) and "kernel" in noted:
                continue  # a kernel of a served program
            miss = decode(Miss, noted)
        except (ValueError, RecursionError) as error:
            faults += [f"{path}:{line}: the line is damaged ({error})"] if data.strip() else []
            continue
        if (miss.package, miss.solver) != (package, solver.name):
            others.add(f"{miss.solver} of {miss.package}")
            continue
        try:
            problem = _tunable_problem(solver, miss)
        except KbakeError as error:
            faults.append(f"{path}:{line}: {error}")
        else:
            found.setdefault(tuple(problem.values()), (line, problem))
    if not found:
        held = f", only of {', '.join(sorted(others)[:20])}" if others else ""
        remedy = faults[0] if faults else "use the package with it first"
        raise KbakeError(f"{path}: the log has no problem of {solver.name}{held}; {remedy}")
    return list(found.values())


def _tunable_problem(solver: Solver, miss: Miss) -> Problem:
    """A row's cell loses the spaces around it, and an empty one matches every value."""
    problem = checked_problem(solver, miss.problem)
    for field in solver.problem:
        if isinstance(text := problem[field.name], str) and field.is_open and (not text or text != text.strip()):
            raise KbakeError(f"{field.name} is {brief(text)}, which a tuning row cannot hold")
    return problem
