"""The folder that an import writes to. Nothing is written until all of it is known to fit."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import yaml

import kbake
from kbake.declare.cells import write_cell
from kbake.declare.document import load_document
from kbake.declare.sheet import Sheet
from kbake.importers.draft import INSTANCES, Device, Draft, Haul
from kbake.model.domain import spell
from kbake.model.errors import KbakeError, Mistakes, brief
from kbake.store.atomic import WriteError, write_file
from kbake.store.snapshot import Snapshot, Watch

UNPROFILED = "tuning/unprofiled"
"""A build reads no subfolder of tuning/, and would refuse a row whose arch has no profile."""

_KERNELS = """\
# To do: name the kernels, as in
# kernels:
#   - source: kernel.hip
"""


class Destination:
    def __init__(self, folder: str, *, force: bool) -> None:
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise KbakeError(f"{folder}: this is a file; give --output the folder that holds the solvers")
        self.folder = folder
        self._force = force
        self._files = Watch(Snapshot(os.curdir, os.devnull))
        self._pending: dict[str, bytes] = {}
        self._clashes = Mistakes()
        projects = (os.path.dirname(kbake.__file__), os.path.dirname(os.path.abspath(folder)))
        profiles = [name for each in projects for name in self._files.names(os.path.join(each, "arch_profiles"))]
        self._profiled = {name.rpartition(".")[0].lower() for name in profiles}

    def declared(self, solver: str) -> dict[str, Any] | None:
        """The solver.yaml that is already there."""
        path = self._path(solver, "solver.yaml")
        if not os.path.lexists(path):
            return None
        data = load_document(self._files, path).data
        if not isinstance(data, dict) or not all(isinstance(data.get(key, {}), dict) for key in ("problem", "params")):
            raise KbakeError(f"{path}: this declares no solver; remove it, or choose another --output")
        return data

    def write(self, haul: Haul) -> dict[str, list[str]]:
        """Gives, for each solver, the keys that its solver.yaml still lacks."""
        lacking = {name: self._prepare(name, draft, haul.notes) for name, draft in sorted(haul.drafts.items())}
        self._clashes.check()
        processors = {device.arch.processor for draft in haul.drafts.values() for device in draft.rows}
        for processor in sorted(processors - self._profiled):
            haul.notes.append(
                f"{processor} has no profile, so its rows are in {UNPROFILED}/, which a build does not read; "
                f"add arch_profiles/{processor}.yaml and move them up, or import them with --arch"
            )
        for path, data in self._pending.items():
            _write(path, data)
        return lacking

    def _prepare(self, name: str, draft: Draft, notes: list[str]) -> list[str]:
        path, declared = self._path(name, "solver.yaml"), self.declared(name)
        if draft.instances:
            self._add_instances(self._path(name, INSTANCES), draft)
        for device in draft.rows:
            folder = "tuning" if device.arch.processor in self._profiled else UNPROFILED
            self._add(
                self._path(name, f"{folder}/{device.stem}.csv"),
                _tuning(draft, device),
                "import all of a device's files in one command, and pass --force to replace it",
            )
        if declared is None:
            declared = draft.declaration
            self._pending[path] = _solver_yaml(draft).encode()
        else:
            self._check_fit(path, draft, declared)
            if missing := _missing(draft.declaration, declared):
                notes.append(f"{path} is kept as it is; the data also calls for\n{_yaml(missing).rstrip()}")
        return [key for key in ("kernels", "default")[: 1 + bool(draft.params)] if key not in declared]

    def _check_fit(self, path: str, draft: Draft, declared: dict[str, Any]) -> None:
        """Refuses tuning that the solver.yaml which is there would refuse."""
        for section in ("problem", "params"):
            ours, theirs = draft.declaration.get(section, {}), declared.get(section, {})
            if differing := sorted(set(ours) ^ set(theirs)):
                self._clashes.add(
                    f"{path}: `{section}` and the data differ in {brief(differing)}; "
                    "make them agree, or import everything in one command into another --output"
                )
                continue
            for position, name in enumerate(ours):
                if isinstance(theirs[name], list):
                    tables = [rows if section == "problem" else rows.values() for rows in draft.rows.values()]
                    given = {spell(row[position]) for table in tables for row in table if row[position] is not None}
                    if strays := sorted(given - set(map(spell, theirs[name]))):
                        self._clashes.add(f"{path}: {section}.{name} lacks {brief(strays)} of the data; add them")
                elif isinstance(ours[name], dict) and theirs[name] not in (ours[name], "str"):
                    self._clashes.add(f"{path}: {section}.{name} is not the table {INSTANCES}; choose another --output")

    def _add_instances(self, path: str, draft: Draft) -> None:
        """Other devices' tuning names the instances that are there, so the table only grows."""
        old: dict[str, dict[str, str]] = {}
        if os.path.lexists(path):
            sheet = Sheet(self._files, path, ["name"])
            columns = [column for column in sheet.header if column not in ("", "name")]
            records = sheet.records(dict.fromkeys(["name", *columns], str))
            old = {name: dict(zip(columns, cells, strict=True)) for _, (name, *cells) in records}
            if old.keys() >= draft.instances.keys():
                return
        if old and _holds(path, _instances(old)):
            self._pending[path] = _instances(draft.instances | old)
        else:
            remedy = "pass --force to add instances to it: its cells are kept, its comments and order are not"
            self._add(path, _instances(draft.instances | old), remedy)

    def _add(self, path: str, data: bytes, remedy: str) -> None:
        if _holds(path, data):
            return
        if os.path.lexists(path) and not self._force:
            self._clashes.add(f"{path} is already there, and differs; {remedy}")
        self._pending[path] = data

    def _path(self, solver: str, name: str) -> str:
        return os.path.join(self.folder, solver, name)


def write_list(path: str, data: bytes, *, force: bool) -> None:
    if os.path.lexists(path) and not os.path.isfile(path):
        raise KbakeError(f"{path} is no plain file; give --output a name such as keys.jsonl")
    if _holds(path, data):
        return
    if os.path.lexists(path) and not force:
        raise KbakeError(f"{path} is already there, and differs; pass --force to replace it")
    _write(path, data)


def _write(path: str, data: bytes) -> None:
    try:
        write_file(path, data)
    except WriteError as error:
        raise KbakeError(str(error).replace("build_dir=, dist_dir=", "--output")) from None


def _holds(path: str, data: bytes) -> bool:
    if not os.path.lexists(path):
        return False
    with open(path, "rb") as file:
        return file.read(2 * len(data)).replace(b"\r\n", b"\n") == data


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    return text.getvalue().encode()


def _instances(instances: dict[str, dict[str, str]]) -> bytes:
    ordered = sorted(instances.items())
    columns = list(dict.fromkeys(column for _, cells in ordered for column in cells))
    spelt = cache(write_cell)
    return _csv(["name", *columns], ([name, *(spelt(cells.get(c, "")) for c in columns)] for name, cells in ordered))


def _tuning(draft: Draft, device: Device) -> bytes:
    rows, times, lead = draft.rows[device], draft.times.get(device, {}), (str(device.arch), device.num_cu)
    header = ["arch", "num_cu", *draft.declaration["problem"], *draft.params, "time_ms"]
    # A cell that means any cannot be compared with a number.
    problems = sorted(rows, key=repr) if any(None in problem for problem in rows) else sorted(rows)
    return _csv(header, ((*lead, *problem, *rows[problem], times.get(problem)) for problem in problems))


def _missing(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
    missing = {key: ours[key] for key in ("nearest", "workspace", "default") if key in ours and key not in theirs}
    clauses = [clause for clause in ours.get("valid", ()) if clause not in str(theirs.get("valid"))]
    return missing | ({"valid": clauses} if clauses else {})


def _yaml(declaration: dict[str, Any]) -> str:
    return "".join(
        yaml.safe_dump(
            {key: value},
            default_flow_style=None if key in ("nearest", "default") and not isinstance(value, str) else False,
            sort_keys=False,
            width=1 << 20,
        )
        for key, value in declaration.items()
    )


def _solver_yaml(draft: Draft) -> str:
    text = _yaml(draft.declaration)
    if draft.params and "default" not in draft.declaration:
        uses = Counter(config for rows in draft.rows.values() for config in rows.values())
        commonest = min(uses, key=lambda config: (-uses[config], config))
        text += "# To do: give a default that is valid for untuned problems. The commonest config is\n"
        text += "# " + _yaml({"default": dict(zip(draft.params, commonest, strict=True))})
    return text + _KERNELS
