"""The folder that an import writes to. Nothing is written until all of it is known to fit."""

import csv
import io
import os
from collections.abc import Iterable, Sequence
from functools import cache

import kbake
from kbake.declare.cells import ColumnReader, Commas, has_comma, write_cell
from kbake.declare.profiles import load_profiles
from kbake.declare.sheet import Sheet
from kbake.declare.tables import GPU, UNPROFILED
from kbake.importers import solver_yaml
from kbake.importers.draft import INSTANCES, Draft, TunedDevice
from kbake.importers.result import ImportResult
from kbake.model.domain import spell_cell
from kbake.model.errors import KbakeError, Mistakes
from kbake.model.gpu_names import folded_model, same_model
from kbake.model.target import TargetId
from kbake.store.atomic import WriteError, write_file
from kbake.store.hashes import FileHashes
from kbake.store.snapshot import RecordingFiles, Snapshot

_UNPROFILED_FOLDER = f"tuning/{UNPROFILED}"
"""A build reads no subfolder of tuning/, and would refuse a row whose arch has no profile."""


class Destination:
    def __init__(self, folder: str, *, force: bool) -> None:
        if os.path.exists(folder) and not os.path.isdir(folder):
            raise KbakeError(f"{folder}: this is a file; give --output the folder that holds the solvers")
        self.folder = folder
        self._force = force
        self._files = RecordingFiles(Snapshot(FileHashes(os.curdir, os.devnull)))
        self._pending: dict[str, bytes] = {}
        self._conflicts = Mistakes()
        projects = (os.path.dirname(kbake.__file__), os.path.dirname(os.path.abspath(folder)))
        self.profiles = load_profiles(self._files, [os.path.join(each, "arch_profiles") for each in projects])

    def device_named(self, name: str, arch: TargetId | None, num_cu: int | None) -> TunedDevice | None:
        """The device of that model, by the profiles. `arch` and `num_cu` come before what those say."""
        known = [
            (TargetId(processor), count)
            for processor, profile in self.profiles.items()
            for model, count in (profile.models or {}).items()
            if same_model(model, name)
        ]
        own_arch, own_count = min(known, default=(None, None))  # sm_90, whose rows sm_90a borrows
        return (chosen := arch or own_arch) and TunedDevice(chosen, num_cu or own_count, folded_model(name))

    def existing(self, solver: str) -> solver_yaml.ExistingSolver | None:
        path = self._path(solver, "solver.yaml")
        return solver_yaml.read_existing(self._files, path) if os.path.lexists(path) else None

    def write(self, result: ImportResult) -> dict[str, list[str]]:
        """Gives, for each solver, the keys that its solver.yaml still lacks."""
        lacking = {name: self._prepare(name, draft, result.notes) for name, draft in sorted(result.drafts.items())}
        self._conflicts.check()
        processors = {device.arch.processor for draft in result.drafts.values() for device in draft.rows}
        for processor in sorted(processors - self.profiles.keys()):
            result.notes.append(
                f"{processor} has no profile, so its rows are in {_UNPROFILED_FOLDER}/, which a build does not read; "
                f"add arch_profiles/{processor}.yaml and move them up, or import them with --arch"
            )
        for path, data in self._pending.items():
            _write(path, data)
        return lacking

    def _prepare(self, name: str, draft: Draft, notes: list[str]) -> list[str]:
        if draft.instances:
            self._add_instances(self._path(name, INSTANCES), draft)
        for device in draft.rows:
            folder = "tuning" if device.arch.processor in self.profiles else _UNPROFILED_FOLDER
            self._add(
                self._path(name, f"{folder}/{device.stem}.csv"),
                _tuning(draft, device),
                "import all of a device's files in one command, and pass --force to replace it",
            )
        if existing := self.existing(name):
            for conflict in existing.conflicts(draft):
                self._conflicts.add(conflict)
            if additions := existing.additions(draft):
                notes.append(f"{existing.path} is kept as it is; the data also calls for\n{additions}")
        else:
            self._pending[self._path(name, "solver.yaml")] = solver_yaml.new_text(draft).encode()
        return solver_yaml.lacking_keys(draft, existing)

    def _add_instances(self, path: str, draft: Draft) -> None:
        """Other devices' tuning names the instances that are there, so the table only grows."""
        old: dict[str, dict[str, str]] = {}
        if os.path.lexists(path):
            columns = {column for cells in draft.instances.values() for column in cells}
            old = _read_instances(Sheet(self._files, path, ["name"], sorted(columns)))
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
            self._conflicts.add(f"{path} is already there, and differs; {remedy}")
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
        raise KbakeError(f"{error.outside_a_build}, or choose another folder (--output)") from None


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


def _read_instances(sheet: Sheet) -> dict[str, dict[str, str]]:
    """The cells as they are written, except that decimal commas become points, since the table is written anew."""
    sheet.check_header(["name"])
    instances: dict[str, dict[str, str]] = {name: {} for name in sheet.texts("name")}
    for column in sheet.header:
        if column not in ("", "name"):
            texts = sheet.texts(column)
            if ColumnReader(set(texts), table_uses_points=sheet.separator == ",").commas is Commas.DECIMAL:
                texts = [text.replace(",", ".") if has_comma(text) else text for text in texts]
            for name, text in zip(sheet.texts("name"), texts, strict=True):
                instances[name][column] = text
    sheet.check()
    return instances


def _instances(instances: dict[str, dict[str, str]]) -> bytes:
    ordered = sorted(instances.items())
    columns = list(dict.fromkeys(column for _, cells in ordered for column in cells))
    spelt = cache(write_cell)
    return _csv(["name", *columns], ([name, *(spelt(cells.get(c, "")) for c in columns)] for name, cells in ordered))


def _tuning(draft: Draft, device: TunedDevice) -> bytes:
    rows, times, lead = draft.rows[device], draft.times.get(device, {}), (str(device.arch), device.num_cu)
    header = ["arch", "num_cu", *[GPU] * bool(device.gpu), *draft.problem, *draft.params, "time_ms"]
    # A cell that means any cannot be compared with a number.
    problems = sorted(rows, key=repr) if any(None in problem for problem in rows) else sorted(rows)
    if device.gpu:  # such rows hold text of the user's own
        spelt = ((*lead, *map(spell_cell, (device.gpu, *each, *rows[each])), times.get(each)) for each in problems)
        return _csv(header, spelt)
    return _csv(header, ((*lead, *problem, *rows[problem], times.get(problem)) for problem in problems))
