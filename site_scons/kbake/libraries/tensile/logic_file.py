"""The forms in which Tensile and hipBLASLt write a library logic file. Every scalar in it stays text."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

import yaml

from kbake.declare.yaml_file import refuse_no_break_space
from kbake.importers.input_file import open_input
from kbake.model.errors import KbakeError, brief, suggest

MAX_BYTES = 64 << 20
MAX_DEPTH = 32

NULL = ("null", "~", "")
WITHOUT_SIZES = ("FreeSize", "Prediction")
"""hipBLASLt's types of logic that are only a list of solutions."""

_MATCHING = ("Equality", "Euclidean", "Manhattan", "Ratio", "GridBased", "JSD", "Random", *WITHOUT_SIZES)
_LAST_WORDS = (*_MATCHING, "null", "DeviceEfficiency", "CUEfficiency", "Fp16AltImpl", "Fp16AltImplRound")
_INDEX_ORDER = ["2", "3", "0", "1"]
"""Says that a row's sizes are M, N, batch and K."""
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

# The items of the list form, by position. Tensile and hipBLASLt agree on those up to the metric.
_SHARED_ITEMS = (
    *("version", "ScheduleName", "hardware", "DeviceNames", "ProblemType", "Solutions"),
    *("IndexOrder", "ExactLogic", "RangeLogic", "TileSelectionIndices", "PerfMetric"),
)
_TENSILE_ITEMS = (*_SHARED_ITEMS, "Fp16AltImpl", "distance", "Fp16AltImplRound")
_HIPBLASLT_ITEMS = (*_SHARED_ITEMS, "LibraryType", "DefaultSolution")
_FEWEST_ITEMS = 9

T = TypeVar("T")


class LogicFile(NamedTuple):
    architecture: str
    cu_count: object
    is_apu: object
    problem_type: Mapping[str, object]
    solutions: Sequence[Mapping[str, object]]
    table: Sequence[object]
    matching: str
    """How a size finds its solution: one of Tensile's distances, or one of WITHOUT_SIZES."""
    is_hipblaslt: bool


def read_logic_file(path: str) -> LogicFile:
    with open_input(path) as file:
        items = _named_items(path, file.text(MAX_BYTES))
    if items.get("LibraryType") == "DecisionTree":
        raise KbakeError(f"{path}: a decision tree has no table of sizes; import the logic it was trained on")
    defaults = _checked(path, "default solution", dict, _unless_null(items.get("DefaultSolution")) or {})
    solutions = []
    for position, solution in enumerate(_checked(path, "solutions", list, items.get("Solutions"))):
        if not isinstance(solution, dict):
            raise KbakeError(f"{path}: solution {position} is no map of parameters; get the file again")
        solutions.append(defaults | solution)
    library_type = _unless_null(items.get("LibraryType")) if items.get("LibraryType") != "Matching" else None
    is_hipblaslt = bool(library_type) or any("GlobalReadVectorWidthA" in solution for solution in solutions)
    matching = library_type or _unless_null(items.get("distance"))
    if is_hipblaslt and not matching:
        raise KbakeError(
            f"{path}: this logic of hipBLASLt is cut short before its type, such as Equality; get it again"
        )
    matching = _checked(path, "distance", str, matching or "Euclidean")
    if matching not in _MATCHING:
        raise KbakeError(f"{path}: kbake does not know logic of the type {brief(matching)}; {_advice(matching)}")
    table = None if matching in WITHOUT_SIZES else _unless_null(items.get("ExactLogic", ()))
    logic = LogicFile(
        _checked(path, "architecture", str, items.get("ArchitectureName")),
        _unless_null(items.get("CUCount")),
        items.get("IsAPU"),
        _checked(path, "problem type", dict, items.get("ProblemType")),
        solutions,
        _checked(path, "size table", list, [] if table is None else table),
        matching,
        is_hipblaslt,
    )
    if logic.problem_type.get("TotalIndices", "4") != "4":
        raise KbakeError(f"{path}: TotalIndices is not 4; only logic over M, N, batch and K can be imported")
    if logic.table and _unless_null(items.get("IndexOrder")) not in (None, _INDEX_ORDER):
        raise KbakeError(f"{path}: kbake knows only the index order [2, 3, 0, 1]; leave this file out")
    return logic


def _named_items(path: str, text: str) -> dict[str, object]:
    """The items of any form, under the keys that hipBLASLt's map form has for them."""
    data = _load(path, text)
    if isinstance(data, dict) and isinstance(library := data.get("Library"), dict):
        sizes = {"ExactLogic": library.get("table", ()), "IndexOrder": library.get("indexOrder")}
        return data | sizes | {"distance": library.get("distance")}
    if isinstance(data, dict) and "LibraryType" in data:
        return data
    if not (isinstance(data, list) and data and isinstance(data[0], dict) and "MinimumRequiredVersion" in data[0]):
        raise KbakeError(f"{path}: this is no Tensile logic, whose first item is MinimumRequiredVersion")
    if len(data) < _FEWEST_ITEMS or (isinstance(data[-1], str) and data[-1] not in _LAST_WORDS and text[-1] != "\n"):
        raise KbakeError(f"{path}: the file is cut short in item {len(data)} of its list; get it again")
    names: Sequence[str] = _TENSILE_ITEMS
    if dict(zip(names, data, strict=False)).get("Fp16AltImpl", "") not in (*NULL, "Fp16AltImpl"):
        names = _HIPBLASLT_ITEMS
    if any(item not in NULL for item in data[len(names) :]):
        raise KbakeError(f"{path}: kbake knows no form of logic with these {len(data)} items; leave this file out")
    items: dict[str, object] = dict(zip(names, data, strict=False))
    hardware = items["hardware"] if isinstance(items["hardware"], dict) else {"Architecture": items["hardware"]}
    return hardware | items | {"ArchitectureName": hardware.get("Architecture")}


def _advice(matching: str) -> str:
    remedy = suggest(matching, _MATCHING)
    return remedy if remedy.endswith("?") else f"leave this file out, or {remedy}"


def _unless_null(value: object) -> object:
    return None if value in NULL else value


def _checked(path: str, name: str, kind: type[T], value: object) -> T:
    if not isinstance(value, kind):
        raise KbakeError(f"{path}: cannot read the {name}: the file is cut short or damaged; get it again")
    return value


def _load(path: str, text: str) -> object:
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
