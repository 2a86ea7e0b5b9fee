"""Reads vLLM's configs. A file's name has the GPU and most of the problem, and each of its keys is a batch size."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kbake.importers.destination import Destination
from kbake.importers.draft import Draft, TunedDevice
from kbake.importers.input_file import files_in, open_input, parse_json
from kbake.importers.result import ImportResult, RowCounts
from kbake.model.errors import KbakeError, brief
from kbake.model.expression import Value
from kbake.model.nearest import Nearest
from kbake.model.solver import Pattern
from kbake.model.target import TargetId

_MAX_BYTES = 16 << 20
_NAME = re.compile(r"(?P<pairs>.*device_name=.*?)(?P<suffix>_down)?\.json(\.bz2)?", re.IGNORECASE)
_PAIR = re.compile(r"(\w+)=(\[[^]]*\]|[^,]*)")
# The solver and its fields of text, by the integers in a file's name.
_KERNELS = {
    ("E", "N"): ("fused_moe", ("dtype", "block_shape")),
    ("N", "K"): ("w8a8_block_matmul", ("dtype", "block_shape")),
    ("headdim", "dstate"): ("selective_state_update", ("cache_dtype",)),
}
# What Triton or vLLM takes where a config does not say. Triton's `num_stages` depends on the vendor.
_DEFAULTS = {"waves_per_eu": 0, "matrix_instr_nonkdim": 0, "kpack": 1, "num_ctas": 1, "num_warps": 4, "SPLIT_K": 1}
_STAGES = {"amd": 2, "nvidia": 3}


class _Row(NamedTuple):
    counts: RowCounts
    number: int
    device: TunedDevice
    problem: Pattern
    config: Mapping[str, Value]


def read_vllm(paths: Sequence[str], arch: TargetId | None, num_cu: int | None, output: Destination) -> ImportResult:
    result, rows = ImportResult(), defaultdict[str, list[_Row]](list)
    for path in files_in(paths, (".json",)):
        solver, fields, model = _read_name(path)
        with open_input(path) as file:
            content = parse_json(path, file.text(_MAX_BYTES))
        if not isinstance(content, dict):
            raise KbakeError(f"{path}: this does not map batch sizes to configs; give a file of vLLM's")
        device = output.device_named(model, arch, num_cu)
        result.files.append(counts := RowCounts(path, "vLLM configs", device, "entry"))
        for number, (size, config) in enumerate(content.items(), 1):
            if size == "triton_version":
                continue
            if not device:
                counts.leave_out(
                    f"no profile has the model {brief(model)}; import that alone, with --arch and --num-cu", number
                )
            elif not (re.fullmatch("[0-9]{1,18}", size) and _is_config(config)):
                counts.leave_out("it is not a batch size with a map of plain values", number)
            else:
                rows[solver].append(_Row(counts, number, device, (*fields.values(), int(size)), config))
                types = {name: type(value).__name__ for name, value in fields.items()} | {"M": "int"}
                result.drafts.setdefault(
                    solver, Draft(f"vLLM's {solver}", types, nearest=Nearest(("M",), "manhattan", "lower"))
                )
    for solver, draft in result.drafts.items():
        existing = output.existing(solver)
        _add_rows(draft, rows[solver], list(existing.params) if existing else [])
    return result


def _read_name(path: str) -> tuple[str, dict[str, Value], str]:
    """The solver, the problem's fields but the batch size, and the GPU's model."""
    named = _NAME.fullmatch(os.path.basename(path))
    pairs = dict(_PAIR.findall(named["pairs"])) if named else {}
    sizes = {name: int(text) for name, text in pairs.items() if re.fullmatch("[0-9]{1,18}", text)}
    solver, texts = _KERNELS.get(tuple(sizes), ("", ()))
    if not (named and solver) or pairs.keys() - {*sizes, *texts, "device_name", "backend"}:
        raise KbakeError(f"{path}: the name must tell the problem, as E=8,N=512,device_name=NVIDIA_H200.json does")
    solver += re.sub(r"\W", "_", f"_{pairs['backend']}" if "backend" in pairs else "") + (named["suffix"] or "")
    spelt = {name: "x".join(re.findall(r"\w+", pairs.get(name, ""))) or "none" for name in texts}
    return solver, {**sizes, **spelt}, pairs["device_name"]


def _is_config(config: object) -> bool:
    return isinstance(config, dict) and all(
        re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name) and isinstance(value, int | str) for name, value in config.items()
    )


def _add_rows(draft: Draft, rows: Sequence[_Row], declared: list[str]) -> None:
    """The parameters are those that most rows have, and the options that any has."""
    optional = [*_DEFAULTS, "num_stages"]
    usual = Counter(frozenset(row.config).difference(optional) for row in rows).most_common(1)[0][0]
    wanted = [row for row in rows if usual == frozenset(row.config).difference(optional)]
    present = dict.fromkeys(
        [*(name for name in declared if name in optional), *(n for row in wanted for n in row.config)]
    )
    names = sorted(present, key=lambda name: (name in optional, name))
    for row in rows:
        filled = {**_DEFAULTS, "num_stages": _STAGES[row.device.arch.vendor], **row.config}
        if usual != frozenset(row.config).difference(optional):
            row.counts.leave_out(
                "its config has other keys than most; import its file into another --output", row.number
            )
        elif row.problem in draft.rows.setdefault(row.device, {}):
            row.counts.leave_out("an earlier file has this problem for this GPU", row.number)
        else:
            draft.rows[row.device][row.problem] = tuple(filled[name] for name in names)
            row.counts.imported += 1
    for name in names:
        types = {type(row.config.get(name, 0)) for row in wanted}
        draft.own_params[name] = "int" if types == {int} else [False, True] if types == {bool} else "str"
