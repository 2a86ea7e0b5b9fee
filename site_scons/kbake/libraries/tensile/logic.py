"""One library logic file of Tensile or hipBLASLt: its device, its solutions as instances, and its tuned sizes."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kbake.importers.draft import TunedDevice, parse_num_cu
from kbake.importers.result import RowCounts
from kbake.libraries.tensile.logic_file import NULL, LogicFile, read_logic_file
from kbake.model.digest import digest
from kbake.model.domain import type_plain
from kbake.model.errors import KbakeError, brief
from kbake.model.target import TargetId

MAX_COLUMNS = 2048

_BOOLEANS = {"true": "true", "false": "false"}


class Instance(NamedTuple):
    """A solution, as a row of the instance table."""

    name: str
    cells: dict[str, str]

    def number(self, column: str) -> int:
        """The integer under a name. It is 0 where the solution has no integer under this name."""
        value = type_plain(self.cells.get(column, ""))
        return value if type(value) is int else 0


class GemmSize(NamedTuple):
    m: int
    n: int
    batch: int
    k: int


class SizeRow(NamedTuple):
    number: int
    size: GemmSize
    instance: Instance
    speed: float


class Logic:
    """Rows that cannot be read are in `counts`. The others are in `rows`, the fastest first."""

    def __init__(self, path: str, arch: TargetId | None, num_cu: int | None) -> None:
        file = read_logic_file(path)
        self.path = path
        self.matching = file.matching
        self.is_hipblaslt = file.is_hipblaslt
        self.is_fallback = file.architecture == "fallback"
        self.is_apu = {"1": True, "true": True, "0": False, "false": False}.get(_word(file.is_apu))
        self._problem_type = file.problem_type
        self.device = self._device(file, arch, num_cu)
        self.counts = RowCounts(path, "fallback logic" if self.is_fallback else "logic", self.device, unit="row")
        self.instances = self._instances(file.solutions)
        self.rows = sorted(self._rows(file.table), key=lambda row: -row.speed)
        self.solver = self._solver()

    def setting(self, key: str) -> str:
        """A value of the problem type, in lower case; empty if it has none."""
        return _word(self._problem_type.get(key))

    def is_set(self, key: str) -> bool:
        """Whether a flag of the problem type is on."""
        return self.setting(key) not in ("false", "0", *NULL)

    def _device(self, file: LogicFile, arch: TargetId | None, num_cu: int | None) -> TunedDevice | None:
        if self.is_fallback and not arch:
            return None
        if not num_cu and file.cu_count is not None:
            num_cu = parse_num_cu(file.cu_count, f"{self.path}: CUCount")
        try:
            return TunedDevice(arch or TargetId.parse(file.architecture), num_cu)
        except KbakeError as error:
            raise KbakeError(f"{self.path}: {error}, or pass --arch") from None

    def _instances(self, solutions: Sequence[Mapping[str, object]]) -> list[Instance]:
        instances: list[Instance] = []
        columns: set[str] = set()
        for position, solution in enumerate(solutions):
            cells = {}
            for column, text in _cells(solution):
                cells[column] = text
                columns.add(column)
                if len(columns) > MAX_COLUMNS or len(text) > 1024 or not text.isprintable():
                    raise KbakeError(
                        f"{self.path}: solution {position}: cannot import {brief(column)}; a table takes "
                        f"{MAX_COLUMNS:,} columns, and in a cell one line of 1,024 characters"
                    )
            # Tensile's names tell apart only one file's solutions, and old files have none.
            tile = "x".join(cells.get(key, "0") for key in ("MacroTile0", "MacroTile1", "DepthU"))
            label = re.sub(r"[^A-Za-z0-9]+", "_", cells.get("SolutionNameMin") or f"MT{tile}").strip("_")
            instances.append(Instance(f"{label}_{digest(sorted(cells.items()))[:10]}", cells))
        return instances

    def _rows(self, table: Sequence[object]) -> Iterator[SizeRow]:
        for number, row in enumerate(table, 1):
            match row:
                case [[str(m), str(n), str(batch), str(k), *leading], [str(position), str(speed)]] if (
                    len(leading) in (0, 4) and all(map(_is_count, (m, n, batch, k, position))) and _is_speed(speed)
                ):
                    if int(position) < len(self.instances):
                        size = GemmSize(int(m), int(n), int(batch), int(k))
                        yield SizeRow(number, size, self.instances[int(position)], float(speed))
                    else:
                        self.counts.leave_out("its solution is not in the file", number)
                case _:
                    self.counts.leave_out("it is not [[M, N, batch, K], [solution, speed]]", number)

    def _solver(self) -> str:
        """The problem type, as the file's name or else a solution's spells it: Cijk_Ailk_Bljk_SB."""
        names = [instance.cells.get("SolutionNameMin", "").partition("_MT")[0] for instance in self.instances[:1]]
        for name in (os.path.basename(self.path), *names):
            if match := re.search(r"C[a-z]+_A[a-z]+_B[a-z]+_\w{1,90}", name, re.ASCII):
                return match[0]
        raise KbakeError(f"{self.path}: the name shows no problem type; name it like navi31_Cijk_Ailk_Bljk_SB.yaml")


def _cells(solution: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """A list or a map gives a column for each item, as in WorkGroup_0."""
    for key, value in solution.items():
        if key in ("ProblemType", "SolutionIndex"):
            continue
        items = enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else None
        for name, text in [(key, value)] if items is None else ((f"{key}_{at}", each) for at, each in items):
            if isinstance(text, str) and text.strip() not in NULL:
                column = re.sub(r"^(?=[0-9]|name$|$)|\W", "_", name, flags=re.ASCII | re.IGNORECASE)
                yield column, _BOOLEANS.get(text.lower(), text.strip())


def _word(value: object) -> str:
    return value.lower() if isinstance(value, str) else ""


def _is_count(value: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,18}", value))


def _is_speed(value: str) -> bool:
    try:
        return math.isfinite(float(value))
    except ValueError:
        return False
