"""Finds the Python that has Triton, and knows which archs its objects can serve."""

import json
import os
from collections.abc import Iterator, Sequence

from kbake import worker
from kbake.backends.compiler import Compiler
from kbake.backends.host import Host
from kbake.backends.programs import Probe
from kbake.backends.triton import BACK_END, TRITON_IR
from kbake.backends.triton.compiler import WORKER, Install, Triton
from kbake.backends.triton.ir_compiler import TritonIr
from kbake.backends.triton.messages import ASK_PROCESSORS, Installation
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.model.files import Files
from kbake.model.lazy import locked_property
from kbake.model.record import from_json
from kbake.model.target import TargetId

_OLDEST = (3, 5)
"""The oldest Triton that is supported. From this release on, every kernel ends in the same two scratch pointers."""
_REMEDY = "install kbake's `triton` extra, or name a Python that has Triton with triton="
# The folders and programs of Triton's that no compile uses. They are most of its gigabyte.
_UNUSED_FOLDERS = ("__pycache__", "include", "cupti", "cupti-blackwell", "profiler", "instrumentation", "plugins")
_USED_FILES = (".py", ".bc")
_USED_PROGRAMS = ("libtriton", "ptxas")


class TritonToolchain:
    def __init__(self, host: Host) -> None:
        self._host = host

    def compiler(self, language: str, arch: TargetId) -> Compiler:
        if objection := _objection(arch):
            raise KbakeError(f"arch={arch}: {objection}, or leave the Triton solvers out with `applies` or exclude=")
        if not arch.capability and (version := self._host.choices.get("code_object_version", "5")) != "5":
            raise KbakeError(
                f"code_object_version={version}: Triton writes only version 5; "
                "remove the variable, or leave the Triton solvers out with exclude="
            )
        kind = TritonIr if language == TRITON_IR.name else Triton
        return kind(self._install, arch, _own_variables(self._host), self._host.environment.keyed)

    def accepted(self, archs: Sequence[TargetId]) -> list[TargetId]:
        install, variables = self._install, json.dumps(_own_variables(self._host))
        possible = [arch for arch in archs if not _objection(arch)]
        processors = [arch.processor for arch in possible]

        def ask(probe: Probe) -> tuple[str, ...]:
            try:
                printed = probe.ask(install.python, WORKER, variables, ASK_PROCESSORS, *processors)
            except KbakeError as error:
                raise KbakeError(f"arch=all: Triton cannot say which archs it serves: {error}; name them") from None
            return from_json(tuple[str, ...], printed.splitlines()[-1])

        served = self._host.remember(f"triton-processors-{digest(processors)[:16]}", tuple[str, ...], ask)
        return [arch for arch in possible if arch.processor in served]

    @locked_property
    def _install(self) -> Install:
        return self._host.remember("triton", Install, lambda probe: _find(self._host, probe))


def open_toolchain(host: Host) -> TritonToolchain:
    return TritonToolchain(host)


def _own_variables(host: Host) -> dict[str, str]:
    """A path is made absolute, because a worker runs in its job's folder."""
    given = {name: value for name, value in host.compiler_variables.items() if name in BACK_END.compiler_variables}
    return {name: os.path.abspath(value) if name.endswith("_PATH") else value for name, value in given.items()}


def _objection(arch: TargetId) -> str:
    if arch.is_generic:
        return "Triton has no generic targets; name processors instead"
    capability = arch.capability
    if capability and capability.major > 9 and capability.suffix != "a":
        specific = f"sm_{capability.major}{capability.minor}a"
        return f"Triton makes {specific} code, which would not run on the later GPUs that {arch} serves; use {specific}"
    return ""


def _find(host: Host, probe: Probe) -> Install:
    python = probe.python(host.choices.get("triton", ""))
    try:
        found = from_json(Installation, probe.ask(python, WORKER).splitlines()[-1])
    except (KbakeError, ValueError, IndexError) as error:
        reason = error if isinstance(error, KbakeError) else "it is not a Python"
        raise KbakeError(f"a solver is in Triton, which {python} cannot compile: {reason}; {_REMEDY}") from None
    if tuple(map(int, found.version.split(".")[:2])) < _OLDEST:
        raise KbakeError(f"{python} has Triton {found.version}, and kbake needs 3.5 or later; {_REMEDY}")
    for path in found.import_settings:
        probe.files.state(path)
    files = list(_compiler_files(probe.files, found.folder))
    # A variable such as TRITON_PTXAS_PATH replaces one of those files.
    values = (host.environment.keyed | _own_variables(host)).values()
    files += [value for value in values if value.startswith("/") and probe.files.is_file(value)]
    scripts = list(_compiler_files(probe.files, os.path.dirname(os.path.abspath(__file__))))
    scripts += _compiler_files(probe.files, os.path.dirname(worker.__file__))
    fingerprint = digest(found.version, probe.hashes(files))
    return Install(python, found, fingerprint, digest(probe.hashes(scripts)), tuple(files))


def _compiler_files(files: Files, folder: str) -> Iterator[str]:
    """The listings are not watched, because Python adds `__pycache__` to them. A new file needs a new import."""
    for parent, folders, names in os.walk(folder, followlinks=True):  # an editable install links its back ends in
        folders[:] = sorted(set(folders).difference(_UNUSED_FOLDERS))
        used = [name for name in sorted(names) if name.endswith(_USED_FILES) or name.startswith(_USED_PROGRAMS)]
        yield from filter(files.is_file, (f"{parent}/{name}" for name in used))
