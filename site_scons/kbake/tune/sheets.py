"""The tuner's CSV files: the problems that it reads, and the tuning that it adds to."""

import csv
import io
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from kbake.declare.sheet import MAX_BYTES, Sheet
from kbake.declare.tables import GPU, ZERO_TIME, parse_model, parse_time
from kbake.model.domain import Domain, parse_integer, spell_cell
from kbake.model.errors import KbakeError, brief
from kbake.model.expression import Value
from kbake.model.gpu_names import folded_model
from kbake.model.solver import Solver
from kbake.model.target import TargetId
from kbake.store.atomic import replacing
from kbake.tune.outcome import Device, Problem


class Disk:
    """`Files` as they are when they are first read. Each is read only once, so it can be a pipe."""

    def __init__(self, **contents: bytes) -> None:
        self._contents = contents

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def names(self, folder: str) -> list[str]:
        return sorted(os.listdir(folder))

    def read(self, path: str, limit: int) -> bytes:
        if path not in self._contents:
            with open(path, "rb") as file:
                self._contents[path] = file.read(limit + 1)
        if len(data := self._contents[path]) > limit:
            raise KbakeError(f"{path}: the file is over the limit of {limit:,} bytes; split it")
        return data


def read_problems(disk: Disk, path: str, solver: Solver) -> list[tuple[int, Problem]]:
    """Each distinct problem, with its line."""
    columns = {field.name: partial(_filled, field) for field in solver.problem}
    lines: dict[tuple[Value, ...], int] = {}
    for line, cells in Sheet(disk, path, list(columns)).records(columns):
        lines.setdefault(tuple(cells), line)
    if not lines:
        raise KbakeError(f"{path}: there is no problem under the header; add a row for each one to tune")
    return [(line, dict(zip(columns, cells, strict=True))) for cells, line in lines.items()]


def _filled(field: Domain, text: str) -> Value:
    if not text and "" not in field.values:
        raise KbakeError("the cell is empty; a problem to tune needs every field")
    return field.parse_cell(text)


def _unless_empty(parse: Callable[[str], Value], text: str) -> Value | None:
    return parse(text) if text else None


class TuningFile:
    """Rows are only ever added, in the file's own layout, and never for a problem that has a timed one.

    A new file names the GPU's model, and so does one that has a column for it.
    """

    def __init__(self, path: str, solver: Solver, arch: TargetId, device: Device) -> None:
        self._path = path
        own = {each.name: partial(_unless_empty, each.parse_cell) for each in (*solver.problem, *solver.params)}
        sheet = Sheet(Disk(), path, ["arch", "num_cu", *own, "time_ms"], [GPU]) if self._exists() else None
        has_model = GPU not in own and (not sheet or GPU in sheet.header)
        self._device = {"arch": arch, "num_cu": device.num_cu, **({GPU: device.name.strip()} if has_model else {})}
        self._device_cells = (arch, device.num_cu, *([folded_model(device.name.strip())] if has_model else []))
        self._columns: dict[str, Callable[[str], object]] = {
            "arch": TargetId.parse,
            "num_cu": partial(_unless_empty, parse_integer),
            **({GPU: parse_model} if has_model else {}),
            **own,
            "time_ms": parse_time,
        }
        self._timed = {
            cells[: len(self._device) + len(solver.problem)]
            for _, cells in (sheet.records(self._columns) if sheet else ())
            if isinstance(cells[-1], float) and cells[-1] < ZERO_TIME
        }

    def has_timed(self, problem: Problem) -> bool:
        return (*self._device_cells, *problem.values()) in self._timed

    def add(self, problem: Problem, config: Mapping[str, Value], time_ms: float) -> None:
        row = {**self._device, **problem, **config, "time_ms": f"{time_ms:.6g}"}
        path, header = os.path.realpath(self._path), list(self._columns)
        before, separator, ending, rows = b"", ",", "\n", [header]
        if self._exists():
            sheet = Sheet(disk := Disk(), path, header)
            lines = disk.read(path, MAX_BYTES).splitlines(keepends=True)
            if sheet.lines and sheet.totals_line:  # it would become a row of data, with totals that are out of date
                lines[sheet.totals_line - 1] = b"#" + lines[sheet.totals_line - 1]
            heading = lines[sheet.header_line - 1]
            header, separator, rows = sheet.header, sheet.separator, []
            ending = heading[len(heading.rstrip(b"\r\n")) :].decode() or "\n"
            before = b"".join(lines) + (b"" if lines[-1].endswith((b"\r", b"\n")) else ending.encode())
        rows.append([spell_cell(row[column]) if column in row else "" for column in header])
        content = before + "".join(_line(each, separator) + ending for each in rows).encode(errors="replace")
        _, cells = Sheet(Disk(**{path: content}), path, list(self._columns)).records(self._columns)[-1]
        if cells[:-1] != (*self._device_cells, *map(row.get, list(self._columns)[len(self._device) : -1])):
            raise KbakeError(f"{self._path}: the row for {brief(dict(problem))} would not read back; rename its values")
        with replacing(path) as partial_path, open(partial_path, "wb") as file:
            file.write(content)
            if before:
                shutil.copymode(path, partial_path)

    def _exists(self) -> bool:
        return os.path.exists(self._path) and os.path.getsize(self._path) > 0


def _line(cells: Sequence[str], separator: str) -> str:
    """The writer quotes only those line breaks that are in its own line ending, so it is given both."""
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\r\n").writerow(cells)
    return text.getvalue().removesuffix("\r\n")
