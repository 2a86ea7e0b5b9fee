"""One of Tensile's library logic files. Every scalar in it stays text."""

import math
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from kbake.declare.document import refuse_no_break_space
from kbake.importers.draft import Device, Tally, parse_num_cu
from kbake.importers.source import open_source
from kbake.model.digest import digest
from kbake.model.errors import KbakeError, brief, suggest
from kbake.model.target import TargetId

MAX_BYTES = 64 << 20
MAX_DEPTH = 32
MAX_COLUMNS = 2048

DISTANCES = ("Equality", "Euclidean", "Manhattan", "Ratio", "GridBased", "JSD", "Random")
_NULL = ("null", "~", "")
_LAST_WORDS = (*DISTANCES, "null", "DeviceEfficiency", "CUEfficiency", "Fp16AltImpl", "Fp16AltImplRound")
_BOOLEANS = {"true": "true", "false": "false"}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class Instance(NamedTuple):
    name: str
    cells: dict[str, str]


class Entry(NamedTuple):
    number: int
    size: tuple[int, ...]
    """M, N, batch and K."""
    instance: Instance
    speed: float


class Logic:
    """Rows that cannot be read are in the tally; the others are in `entries`, the fastest first."""

    def __init__(self, path: str, arch: TargetId | None, num_cu: int | None) -> None:
        self.path = path
        with open_source(path) as source:
            hardware, self._problem_type, solutions, table, distance = self._parts(source.text(MAX_BYTES))
        self.distance = "Euclidean" if distance in _NULL else distance
        if self.distance not in DISTANCES:
            raise KbakeError(f"{path}: unknown distance {brief(distance)}; {suggest(distance, DISTANCES)}")
        if self._problem_type.get("TotalIndices", "4") != "4":
            raise KbakeError(f"{path}: TotalIndices is not 4; only logic over M, N, batch and K can be imported")
        self.is_fallback = hardware["Architecture"] == "fallback"
        self.is_apu = {"1": True, "true": True, "0": False, "false": False}.get(_word(hardware.get("IsAPU")))
        self.device = self._device(hardware, arch, num_cu)
        self.tally = Tally(path, "fallback logic" if self.is_fallback else "logic", self.device)
        self.instances = self._instances(solutions)
        self.entries = sorted(self._entries(table), key=lambda entry: -entry.speed)
        self.solver = self._solver()

    def says(self, key: str) -> bool:
        """Whether a flag of the problem type is set."""
        return _word(self._problem_type.get(key)) in ("true", "1")

    def _parts(self, text: str) -> tuple[dict[str, Any], dict[str, Any], list[Any], list[Any], str]:
        data = _load(self.path, text)
        parts: list[Any]
        if isinstance(data, dict) and data.get("LibraryType") == "DecisionTree":
            raise KbakeError(f"{self.path}: a decision tree has no table of sizes; import the logic it was trained on")
        if isinstance(data, dict) and isinstance(library := data.get("Library"), dict):
            hardware = data | {"Architecture": data.get("ArchitectureName")}
            parts = [data.get("ProblemType"), data.get("Solutions"), library.get("table"), library.get("distance")]
        elif isinstance(data, list) and data and isinstance(data[0], dict) and "MinimumRequiredVersion" in data[0]:
            if len(data) < 9 or (isinstance(data[-1], str) and data[-1] not in _LAST_WORDS and text[-1] != "\n"):
                raise KbakeError(f"{self.path}: the file is cut short in item {len(data)} of its list; get it again")
            hardware = data[2] if isinstance(data[2], dict) else {"Architecture": data[2]}
            parts = [data[4], data[5], data[7], data[12] if len(data) > 12 else ""]
        else:
            raise KbakeError(f"{self.path}: this is no Tensile logic, whose first item is MinimumRequiredVersion")
        if parts[2] in _NULL:
            parts[2] = []
        kinds = {"architecture": str, "problem type": dict, "solutions": list, "size table": list, "distance": str}
        for (name, kind), part in zip(kinds.items(), [hardware.get("Architecture"), *parts], strict=True):
            if not isinstance(part, kind):
                raise KbakeError(f"{self.path}: cannot read the {name}: the file is cut short or damaged; get it again")
        return hardware, parts[0], parts[1], parts[2], parts[3]

    def _device(self, hardware: dict[str, Any], arch: TargetId | None, num_cu: int | None) -> Device | None:
        if self.is_fallback and not arch:
            return None
        if not num_cu and hardware.get("CUCount", "") not in _NULL:
            num_cu = parse_num_cu(hardware["CUCount"], f"{self.path}: CUCount")
        try:
            return Device(arch or TargetId.parse(hardware["Architecture"]), num_cu)
        except KbakeError as error:
            raise KbakeError(f"{self.path}: {error}, or pass --arch") from None

    def _instances(self, solutions: list[Any]) -> list[Instance]:
        instances: list[Instance] = []
        columns: set[str] = set()
        for position, solution in enumerate(solutions):
            if not isinstance(solution, dict):
                raise KbakeError(f"{self.path}: solution {position} is no map of parameters; get the file again")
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

    def _entries(self, table: list[Any]) -> Iterator[Entry]:
        for number, row in enumerate(table, 1):
            match row:
                case [[m, n, batch, k, *leading], [position, speed]] if (
                    len(leading) in (0, 4) and all(map(_is_count, (m, n, batch, k, position))) and _is_speed(speed)
                ):
                    if int(position) < len(self.instances):
                        size = tuple(map(int, (m, n, batch, k)))
                        yield Entry(number, size, self.instances[int(position)], float(speed))
                    else:
                        self.tally.leave_out("its solution is not in the file", "row", number)
                case _:
                    self.tally.leave_out("it is not [[M, N, batch, K], [solution, speed]]", "row", number)

    def _solver(self) -> str:
        """The problem type, as the file's name or else a solution's spells it: Cijk_Ailk_Bljk_SB."""
        names = [instance.cells.get("SolutionNameMin", "").partition("_MT")[0] for instance in self.instances[:1]]
        for name in (os.path.basename(self.path), *names):
            if match := re.search(r"C[a-z]+_A[a-z]+_B[a-z]+_\w{1,90}", name, re.ASCII):
                return match[0]
        raise KbakeError(f"{self.path}: the name shows no problem type; name it like navi31_Cijk_Ailk_Bljk_SB.yaml")


def _load(path: str, text: str) -> Any:
    refuse_no_break_space(path, text)
    try:
        depth = 0
        for event in yaml.parse(text, Loader=_LOADER):  # libyaml's loader has no bound on its recursion
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise KbakeError(f"{path}: nested over {MAX_DEPTH} deep, which no Tensile logic is")
        return yaml.load(text, Loader=_LOADER)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "not YAML")
        place = f"{path}:{mark.line + 1}" if mark else path
        raise KbakeError(f"{place}: the file is cut short or is not YAML ({cause}); get it again") from None


def _cells(solution: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A list or a map gives a column for each item, as in WorkGroup_0."""
    for key, value in solution.items():
        if key in ("ProblemType", "SolutionIndex"):
            continue
        items = enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else None
        for name, text in [(key, value)] if items is None else ((f"{key}_{at}", each) for at, each in items):
            if isinstance(text, str) and text.strip() not in _NULL:
                column = re.sub(r"^(?=[0-9]|name$|$)|\W", "_", name, flags=re.ASCII | re.IGNORECASE)
                yield column, _BOOLEANS.get(text.lower(), text.strip())


def _word(value: object) -> str:
    return value.lower() if isinstance(value, str) else ""


def _is_count(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch("[0-9]{1,18}", value))


def _is_speed(value: Any) -> bool:
    try:
        return math.isfinite(float(value))
    except (TypeError, ValueError):
        return False
