"""A solver's tuning and its known problems, from CSV files."""

import re
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import repeat
from typing import NamedTuple, TypeVar

from kbake.declare.sheet import Sheet
from kbake.model.domain import Domain, parse_integer
from kbake.model.errors import KbakeError, Mistakes, brief, suggest
from kbake.model.expression import Value
from kbake.model.files import Files
from kbake.model.quantity import counted
from kbake.model.solver import Config, Pattern, Solver
from kbake.model.target import TargetId

MAX_NUM_CU = 65_536
UNPROFILED = "unprofiled"
"""The subfolder of tuning/ in which an import sets aside the rows of an arch that has no profile."""

NO_TIME = float("inf")
ZERO_TIME = sys.float_info.max
"""A time of zero is a placeholder, since no kernel is that fast. It ranks after every measured time."""

_SUFFIXES = (".csv", ".tsv")
_TIME = re.compile(r"([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]{1,2})?")
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")

T = TypeVar("T")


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


def load_tuning(
    files: Files, folder: str, solver: Solver, processors: Collection[str], warnings: list[str]
) -> list[Row]:
    rows: list[Row] = []
    mistakes = Mistakes()
    for name in files.names(f"{folder}/tuning"):
        path = f"{folder}/tuning/{name}"
        if name == UNPROFILED or name.startswith((".", "~$")):  # hidden files, and editors' lock files
            continue
        if name.lower().endswith(_SUFFIXES):
            with mistakes.at():
                rows += _read_tuning(files, path, solver, processors, warnings)
        else:
            warnings.append(
                f"{path} is not read: tuning is the .csv and .tsv files directly in tuning/; "
                "save it as one, or move it elsewhere"
            )
    mistakes.check()
    return rows


def load_problems(files: Files, folder: str, solver: Solver, warnings: list[str]) -> list[Pattern]:
    problems: list[Pattern] = []
    for suffix in _SUFFIXES:
        if files.is_file(path := f"{folder}/problems{suffix}"):
            columns = _problem_columns(solver)
            sheet = Sheet(files, path, list(columns))
            problems += [problem for _, problem in sheet.records(columns)]
            warnings += sheet.warnings
    return problems


def parse_time(text: str) -> float:
    if not text:
        return NO_TIME
    if not _TIME.fullmatch(text):
        raise KbakeError(f"{brief(text)} is not a time; write milliseconds such as 0.25, or leave it empty")
    return float(text.replace(",", ".")) or ZERO_TIME


def _read_tuning(
    files: Files, path: str, solver: Solver, processors: Collection[str], warnings: list[str]
) -> Iterable[Row]:
    names = ["arch", "num_cu", *(each.name for each in (*solver.problem, *solver.params)), "time_ms"]
    sheet = Sheet(files, path, names)
    sheet.check_header(names, optional=("num_cu", "time_ms"))
    archs = sheet.column("arch", partial(_arch, processors))
    counts = sheet.column("num_cu", _num_cu)
    fields = [sheet.column(name, convert) for name, convert in _problem_columns(solver).items()]
    reason = "a config needs every parameter"
    params = [sheet.column(param.name, partial(_required, param, reason)) for param in solver.params]
    times = sheet.column("time_ms", parse_time)
    sheet.check()
    warnings += [*sheet.warnings, *_doubts_about_times(sheet, times)]
    return map(Row, archs, counts, _by_row(fields), _by_row(params), times, repeat(path), sheet.lines)


def _by_row(columns: Sequence[Sequence[T]]) -> Iterable[tuple[T, ...]]:
    return zip(*columns, strict=True) if columns else repeat(())


def _doubts_about_times(sheet: Sheet, times: list[float]) -> Iterable[str]:
    if zeros := times.count(ZERO_TIME):
        yield (
            f"{sheet.place(sheet.lines[times.index(ZERO_TIME)])}: time_ms is 0 in {counted(zeros, 'row')}; "
            "that is no measurement, so any measured row wins over it; give the time, or leave the cell empty"
        )
    texts = sheet.texts("time_ms")
    if "," in (joined := "".join(texts)) and "." in joined:
        for line, text in zip(sheet.lines, texts, strict=True):
            if _MAYBE_THOUSANDS.fullmatch(text):
                yield (
                    f"{sheet.place(line)}: time_ms: {brief(text)} is read as a fraction, but the column has both "
                    "commas and points; write every time with a decimal point, and with no thousands separator"
                )
                break


def _problem_columns(solver: Solver) -> dict[str, Callable[[str], Value | None]]:
    listed = solver.must_be_listed((True,))
    return {
        field.name: partial(_required, field, "this field is compiled in, so it cannot mean any")
        if field.name in listed
        else partial(_optional, field)
        for field in solver.problem
    }


def _optional(domain: Domain, text: str) -> Value | None:
    return domain.parse_cell(text) if text else None


def _required(domain: Domain, reason: str, text: str) -> Value:
    if not text and "" not in domain.values:
        raise KbakeError(f"the cell is empty; fill it in: {reason}")
    return domain.parse_cell(text)


def _arch(processors: Collection[str], text: str) -> TargetId:
    target = TargetId.parse(text)
    if target.processor not in processors:
        raise KbakeError(
            f"unknown arch {brief(text)}; add arch_profiles/{target.processor}.yaml, "
            f"or {suggest(target.processor, processors)}"
        )
    return target


def _num_cu(text: str) -> int | None:
    if not text:
        return None
    count = parse_integer(text)
    if not 1 <= count <= MAX_NUM_CU:
        raise KbakeError(f"found {count}; the {'minimum is 1' if count < 1 else f'maximum is {MAX_NUM_CU}'}")
    return count
