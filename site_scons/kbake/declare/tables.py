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
from kbake.model.gpu_names import folded_model
from kbake.model.quantity import counted
from kbake.model.solver import Config, Pattern, Solver
from kbake.model.target import TargetId

MAX_NUM_CU = 65_536
UNPROFILED = "unprofiled"
"""The subfolder of tuning/ in which an import sets aside the rows of an arch that has no profile."""

NO_TIME = float("inf")
ZERO_TIME = sys.float_info.max
"""A time of zero is a placeholder, since no kernel is that fast. It ranks after every measured time."""

GPU = "gpu"
"""The optional column of a GPU's model. In a solver that has a field or a parameter of this name, it is that one's."""

# AITER's files have these headings. Its older ones have no `gfx`, and it takes their CU counts to mean these archs.
_OTHER_HEADINGS = {"arch": "gfx", "num_cu": "cu_num", "time_ms": "us"}
_ARCH_OF_COUNT = {80: "gfx942", 304: "gfx942", 256: "gfx950"}
_MEASUREMENTS = ("tflops", "bw", "errRatio", "err_ratio")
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
    gpu: str = ""
    """The folded name of the model; empty for any."""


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


def shortened_models(rows: Iterable[Row], models: Iterable[str]) -> Iterable[str]:
    """Warns of a name such as MI300X, which no device gives. Any other may be that of a model that no profile lists."""
    known = {folded_model(name): name for name in models}
    for gpu, row in {row.gpu: row for row in rows if row.gpu and row.gpu not in known}.items():
        if whole := next((name for folded, name in known.items() if folded.endswith(f" {gpu}")), None):
            yield f"{row.path}:{row.line}: gpu: no device calls itself {brief(gpu)}; write {whole!r}"


def load_problems(files: Files, folder: str, solver: Solver, warnings: list[str]) -> list[Pattern]:
    problems: list[Pattern] = []
    for suffix in _SUFFIXES:
        if files.is_file(path := f"{folder}/problems{suffix}"):
            columns = _problem_columns(solver)
            sheet = Sheet(files, path, list(columns))
            problems += [problem for _, problem in sheet.records(columns)]
            warnings += sheet.warnings
    return problems


def parse_time(text: str, unit: str = "milliseconds") -> float:
    if not text:
        return NO_TIME
    if not _TIME.fullmatch(text):
        raise KbakeError(f"{brief(text)} is not a time; write {unit} such as 0.25, or leave it empty")
    return float(text.replace(",", ".")) or ZERO_TIME


def parse_model(text: str) -> str:
    return folded_model(str(Domain(GPU, "str").parse_cell(text.replace("\xa0", " "))).strip())


def _read_tuning(
    files: Files, path: str, solver: Solver, processors: Collection[str], warnings: list[str]
) -> Iterable[Row]:
    own = [each.name for each in (*solver.problem, *solver.params)]
    others = [name for name in (GPU, *_OTHER_HEADINGS.values(), *_MEASUREMENTS) if name not in own]
    sheet = Sheet(files, path, ["arch", "num_cu", *own, "time_ms"], others)
    present = [name for name in others if name in sheet.header]
    arch, num_cu, time = (
        other if other in present and name not in sheet.header else name for name, other in _OTHER_HEADINGS.items()
    )
    names = [arch, num_cu, *own, time, *(name for name in present if name == GPU or time == "us")]
    count_tells_arch = arch not in sheet.header and num_cu == "cu_num"
    sheet.check_header(dict.fromkeys(names), optional=(num_cu, time, arch * count_tells_arch))
    archs = sheet.column(num_cu, _arch_of_count) if count_tells_arch else sheet.column(arch, partial(_arch, processors))
    counts = sheet.column(num_cu, _num_cu)
    models = sheet.column(GPU, parse_model) if GPU in present else repeat("")
    fields = [sheet.column(name, convert) for name, convert in _problem_columns(solver).items()]
    reason = "a config needs every parameter"
    params = [sheet.column(param.name, partial(_required, param, reason)) for param in solver.params]
    times = sheet.column(time, _from_microseconds if time == "us" else parse_time)
    sheet.check()
    warnings += [*sheet.warnings, *_doubts_about_times(sheet, time, times)]
    return map(Row, archs, counts, _by_row(fields), _by_row(params), times, repeat(path), sheet.lines, models)


def _from_microseconds(text: str) -> float:
    """AITER's tuner writes -1 or inf where it has no time."""
    time = NO_TIME if text in ("-1", "-1.0", "inf") else parse_time(text, "microseconds")
    return time if time >= ZERO_TIME else time / 1000


def _arch_of_count(text: str) -> TargetId:
    if not (processor := _ARCH_OF_COUNT.get(_num_cu(text) or 0)):
        raise KbakeError(f"{brief(text)} does not tell the arch; add the column `arch` or `gfx`")
    return TargetId(processor)


def _by_row(columns: Sequence[Sequence[T]]) -> Iterable[tuple[T, ...]]:
    return zip(*columns, strict=True) if columns else repeat(())


def _doubts_about_times(sheet: Sheet, heading: str, times: list[float]) -> Iterable[str]:
    if zeros := times.count(ZERO_TIME):
        yield (
            f"{sheet.place(sheet.lines[times.index(ZERO_TIME)])}: {heading} is 0 in {counted(zeros, 'row')}; "
            "that is no measurement, so any measured row wins over it; give the time, or leave the cell empty"
        )
    texts = sheet.texts(heading)
    if "," in (joined := "".join(texts)) and "." in joined:
        for line, text in zip(sheet.lines, texts, strict=True):
            if _MAYBE_THOUSANDS.fullmatch(text):
                yield (
                    f"{sheet.place(line)}: {heading}: {brief(text)} is read as a fraction, but the column has both "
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
