"""The archives of one package and version: what `kbake.open` returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Self, TypeVar

from kbake.archive import layout, miss_log
from kbake.archive.answers import Answers
from kbake.archive.installed import archive_names, find_installed, installed_folders, means_installed
from kbake.archive.reader import Archive
from kbake.archive.select import Request, checked_problem
from kbake.archive.solution import Solution
from kbake.model.errors import ArchiveError, KbakeError, NoKernel, NotApplicable, brief, suggest
from kbake.model.target import TargetId

if TYPE_CHECKING:
    from kbake.launch.devices import OpenDevice

T = TypeVar("T")


def archive_paths(path: str) -> list[str]:
    """The archive itself, those in a folder, or those of the installed package of that name."""
    return _paths(installed_folders(path)[0] if means_installed(path) else path)


def open_package(path: str, name: str | None = None, version: str | None = None) -> list[Archive]:
    """The archives of the one package and version that is there, or that was asked for."""
    archives = [Archive(each) for each in _paths(path)]
    chosen = [each for each in archives if name in (None, each.name) and version in (None, each.version)]
    if len({(each.name, each.version) for each in chosen}) == 1:
        return chosen
    held = ", ".join(sorted({f"{each.name} {each.version}" for each in chosen or archives}))
    if chosen:
        raise ArchiveError(f"{path} holds several packages ({held}); choose one by name and version")
    asked = " ".join(str(each) for each in (name, version) if each is not None)
    raise ArchiveError(f"{path} holds {held}, not {asked}; install or build the matching archives")


def _paths(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    try:
        names = archive_names(path)
    except OSError as error:
        raise ArchiveError(f"{path}: {error.strerror}; check its permissions") from None
    if not names:
        raise ArchiveError(f"{path}: no {layout.SUFFIX} file here; build one with `scons arch=... package`")
    return [os.path.join(path, name) for name in names]


def _require_text(**arguments: object) -> None:
    for label, value in arguments.items():
        if value is not None and not isinstance(value, str):
            raise KbakeError(f"{label}={brief(value)}: give a str, not {type(value).__name__}")


class Library:
    """Safe to use from several threads, and after a fork."""

    def __init__(self, path: str | os.PathLike[str] | None, *, name: str | None, version: str | None) -> None:
        _require_text(name=name, version=version)
        if path is None:
            if name is None:
                raise KbakeError("nothing to open; give an archive, a folder, or the name of an installed package")
            path, version = find_installed(name, version)
        elif isinstance(path, str) and means_installed(path):
            path, version = find_installed(path, version)
        self._path = os.fsdecode(path)
        self._archives = open_package(self._path, name, version)
        self._answers = Answers()
        self._miss_log = miss_log.chosen_log()
        self._gpus: dict[object, OpenDevice] = {}
        """The opened GPUs, by their numbers, and by PyTorch's names for them."""
        self._is_closed = False
        self.name = self._archives[0].name
        self.version = self._archives[0].version
        self.archs = tuple(str(archive.arch.target) for archive in self._archives)
        self.solvers = tuple(sorted({solver for archive in self._archives for solver in archive.solvers}))

    def select(
        self,
        solver: str,
        *,
        arch: str | None = None,
        num_cu: int | None = None,
        gpu: str | None = None,
        problem: Mapping[str, object] | None = None,
        config: Mapping[str, object] | None = None,
        device: object = None,
    ) -> Solution:
        """The best solution for a problem on a device, or the one with the given config.

        `device` names a GPU of this machine, whose target ID, CU count and model then stand for `arch`, `num_cu`
        and `gpu`.
        """
        problem, ordinal = problem or {}, None
        if device is not None:
            arch, num_cu, gpu, ordinal = self._ask_gpu(device, arch, num_cu, gpu)
        try:
            values = (solver, arch, num_cu, gpu, ordinal, *problem.values(), *(config.values() if config else ()))
            # The types are part of the question, because 1, 1.0 and True are equal and only one is an integer here.
            question = (*problem, None if config is None else tuple(config), *values, *map(type, values))
            if (known := self._answers.get(question)) and not self._is_closed:
                return known
        except (TypeError, AttributeError):  # such a value cannot be remembered, and is most likely refused below
            values = question = ()

        def answer(request: Request) -> Solution:
            return request.best() if config is None else request.with_config(config)

        try:
            solution = self._first(solver, arch, num_cu, gpu, problem, answer)
        except NoKernel:
            if config is None:
                self._note_miss(solver, arch, num_cu, gpu, problem, "none")
            raise
        if config is None and solution.origin in ("default", "nearest"):
            self._note_miss(solver, arch, num_cu, gpu, problem, solution.origin)
        if ordinal is not None:
            solution = replace(solution, device=ordinal)
        if question:
            self._answers.put(question, values, solution)
        return solution

    def candidates(
        self,
        solver: str,
        *,
        arch: str | None = None,
        num_cu: int | None = None,
        gpu: str | None = None,
        problem: Mapping[str, object] | None = None,
        device: object = None,
    ) -> list[Solution]:
        """Every packaged solution that is valid for the problem, `select`'s first."""
        found: list[Solution] = []
        ordinal = None
        if device is not None:
            arch, num_cu, gpu, ordinal = self._ask_gpu(device, arch, num_cu, gpu)

        def answer(request: Request) -> None:
            found.extend(request.candidates())
            if not found:
                raise _NoCandidates

        try:
            self._first(solver, arch, num_cu, gpu, problem or {}, answer)
        except _NoCandidates:
            return []
        return found if ordinal is None else [replace(each, device=ordinal) for each in found]

    def close(self) -> None:
        self._is_closed = True
        self._answers.clear()
        for archive in self._archives:
            archive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _ask_gpu(self, device: object, arch: object, num_cu: int | None, gpu: str | None) -> tuple[str, int, str, int]:
        """The GPU's target ID, CU count, model and number. The caller's count and model replace its own."""
        if arch is not None:
            raise KbakeError("device= and arch= both say which GPU to select for; give one of them")
        if not (found := self._gpus.get(device if type(device) is int else str(device))):
            from kbake.launch.devices import device_ordinal, find_device  # only launching needs ctypes

            ordinal = device_ordinal(device)
            if not (found := self._gpus.get(ordinal)):
                found = find_device({archive.arch.target.vendor for archive in self._archives}, ordinal)
                self._gpus[found.ordinal] = self._gpus[f"cuda:{found.ordinal}"] = found
        return found.arch, found.num_cu if num_cu is None else num_cu, found.name if gpu is None else gpu, found.ordinal

    def _first(
        self,
        solver: str,
        arch: str | None,
        num_cu: int | None,
        gpu: str | None,
        problem: Mapping[str, object],
        answer: Callable[[Request], T],
    ) -> T:
        """The answer of the first compatible archive that has one."""
        if self._is_closed:
            raise KbakeError(f"{self._path} has been closed; select before close(), or open it again")
        _require_text(solver=solver, gpu=gpu)
        if num_cu is not None and (not hasattr(num_cu, "__index__") or num_cu < 1):
            raise KbakeError(f"num_cu={brief(num_cu)}: give the device's multiprocessor count, or None")
        device = self._device(arch)
        ranks = {each: rank for each in self._archives if (rank := each.arch.rank(device)) is not None}
        if not ranks:
            raise NoKernel(
                f"{self._path} has no archive that runs on {device}, only {', '.join(self.archs)}; "
                f"give the device's whole target ID, or build one with `scons arch={device}`"
            )
        refusals: list[KbakeError] = []
        for archive in sorted(ranks, key=ranks.__getitem__):
            if solver in archive.solvers:
                try:
                    return answer(Request(archive, solver, device, num_cu and int(num_cu), gpu or "", problem))
                except (NoKernel, NotApplicable) as refusal:
                    refusals.append(refusal)
        if refusals:
            raise min(refusals, key=lambda refusal: isinstance(refusal, NotApplicable))
        if any(solver in archive.manifest.narrowed.exclude for archive in ranks):
            raise NoKernel(f"{solver} was excluded from {self._path}; build it without exclude={solver}")
        known = sorted({name for archive in ranks for name in archive.solvers})
        raise NoKernel(f"{self._path} has no solver {brief(solver)} for {device}; {suggest(solver, known)}")

    def _note_miss(
        self,
        solver: str,
        arch: str | None,
        num_cu: int | None,
        gpu: str | None,
        problem: Mapping[str, object],
        origin: str,
    ) -> None:
        """Nothing is noted for a solver that no archive has, or for a problem that does not have its fields."""
        if not (path := self._miss_log):
            return
        device = self._device(arch)
        holders = [each for each in self._archives if solver in each.solvers]
        # One that serves the device has most likely had its index read already.
        for archive in sorted(holders, key=lambda each: each.arch.rank(device) is None)[:1]:
            with suppress(KbakeError):
                values = checked_problem(archive.index(solver).solver, problem)
                count = num_cu and int(num_cu)
                miss = miss_log.Miss(self.name, solver, str(device), count, origin, values)._asdict()
                miss_log.note_miss(path, miss | {"gpu": gpu} if gpu else miss)

    def _device(self, arch: str | None) -> TargetId:
        _require_text(arch=arch)
        if arch is not None:
            return TargetId.parse(arch)
        if len(self._archives) > 1:
            raise KbakeError(
                f"{self._path} holds {', '.join(self.archs)}; say which arch the device has, or give device="
            )
        return self._archives[0].arch.target


class _NoCandidates(NoKernel):
    """Sends the search on to the next archive."""
