"""A solver's CSV files: tuning, known problems and named instances."""

import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple

from kbake.declare.cells import has_fractions, read_cell
from kbake.declare.schema import check_schema, load_schema
from kbake.declare.sheet import Sheet
from kbake.model.domain import Domain, parse_integer
from kbake.model.errors import DeclarationError, KbakeError, Mistakes, brief, suggest
from kbake.model.expression import Value
from kbake.model.files import Files
from kbake.model.solver import Config, Pattern, Solver
from kbake.model.target import TargetId


class Row(NamedTuple):
    """One line of tuning."""

    arch: TargetId
    num_cu: int | None
    problem: Pattern
    config: Config
    time_ms: float
    """Infinite where none was given, so that a measured row beats an unmeasured one."""
    path: str
    line: int


def load_tuning(files: Files, folder: str, solver: Solver, processors: Collection[str]) -> list[Row]:
    schema = load_schema("tuning")["properties"]
    columns: dict[str, Callable[[str], Any]] = {
        "arch": partial(_arch, processors),
        "num_cu": partial(_num_cu, schema["num_cu"]),
        "time_ms": _time,
        **_problem_columns(solver),
        **{param.name: partial(_required, param, "a config needs every parameter") for param in solver.params},
    }
    split = 3 + len(solver.problem)
    rows: list[Row] = []
    mistakes = Mistakes()
    for name in files.names(f"{folder}/tuning"):
        if not name.lower().endswith(".csv") or name.startswith((".", "~$")):  # editors' lock files
            continue
        path = f"{folder}/tuning/{name}"
        with mistakes.at():
            for line, cells in Sheet(files, path, list(columns)).records(columns, ("num_cu", "time_ms")):
                problem, config = tuple(cells[3:split]), tuple(cells[split:])
                rows.append(Row(cells[0], cells[1], problem, config, cells[2], path, line))
    mistakes.check()
    return rows


def load_problems(files: Files, path: str, solver: Solver) -> list[Pattern]:
    columns = _problem_columns(solver)
    return [tuple(cells) for _, cells in Sheet(files, path, list(columns)).records(columns)]


def load_instances(files: Files, path: str, param: str) -> Domain:
    sheet = Sheet(files, path, ["name"])
    others = [column for column in sheet.header if column not in ("", "name")]
    for column in others:
        if not column.isidentifier():
            raise DeclarationError(f"{sheet.place()}: bad column {brief(column)}; use letters, digits and _")
    columns: dict[str, Callable[[str], Value]] = {"name": str}
    for column, texts in sheet.distinct(others).items():
        columns[column] = partial(read_cell, fractions=has_fractions(texts))
    names = [f"{param}.{column}" for column in columns]
    instances: dict[Value, dict[str, Value]] = {}
    for line, cells in sheet.records(columns):
        if not cells[0] or cells[0] in instances:
            raise DeclarationError(f"{sheet.place(line)}: name: {brief(cells[0])}; give each row its own")
        instances[cells[0]] = dict(zip(names, cells, strict=True))
    if not instances:
        raise DeclarationError(f"{sheet.place()}: the table has no rows; add an instance")
    return Domain(param, "table", tuple(instances), instances)


def _problem_columns(solver: Solver) -> dict[str, Callable[[str], Any]]:
    compiled = solver.compiled_in((True,))
    return {
        field.name: partial(_required, field, "this field is compiled in, so it cannot mean any")
        if field.is_open and field.name in compiled
        else partial(_optional, field)
        for field in solver.problem
    }


def _optional(domain: Domain, text: str) -> Value | None:
    return domain.parse(text) if text else None


def _required(domain: Domain, reason: str, text: str) -> Value:
    if not text and "" not in domain.values:
        raise KbakeError(f"the cell is empty; fill it in: {reason}")
    return domain.parse(text)


def _arch(processors: Collection[str], text: str) -> TargetId:
    target = TargetId.parse(text)
    if target.processor not in processors:
        raise KbakeError(
            f"unknown arch {brief(text)}; add arch_profiles/{target.processor}.yaml, "
            f"or {suggest(target.processor, processors)}"
        )
    return target


def _num_cu(schema: Any, text: str) -> int | None:
    count = parse_integer(text) if text else None
    check_schema(schema, count, lambda: "")
    return count


def _time(text: str) -> float:
    if not text:
        return float("inf")
    if not re.fullmatch(r"([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]{1,2})?", text):
        raise KbakeError(f"{brief(text)} is not a time; write milliseconds such as 0.25, or leave it empty")
    return float(text.replace(",", "."))
