"""Finds mlir-opt."""

import os
import re
from collections.abc import Sequence

from kbake.backends.clang.toolchain import ClangToolchain
from kbake.backends.host import Host
from kbake.backends.mlir.compiler import Mlir, MlirOpt
from kbake.backends.programs import Probe
from kbake.model.digest import digest
from kbake.model.errors import KbakeError
from kbake.model.target import TargetId


class MlirToolchain:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._clang = ClangToolchain(host)

    def compiler(self, language: str, arch: TargetId) -> Mlir:
        named = self._host.choices.get("mlir", "")
        return Mlir(self._host.remember("mlir", MlirOpt, lambda probe: _find(named, probe)), self._clang.setup(arch))

    def accepted(self, archs: Sequence[TargetId]) -> list[TargetId]:
        return self._clang.accepted(archs)


def open_toolchain(host: Host) -> MlirToolchain:
    return MlirToolchain(host)


def _find(named: str, probe: Probe) -> MlirOpt:
    remedy = "install MLIR's tools (Debian: mlir-22-tools), or name mlir-opt with mlir="
    names = ["mlir-opt", *(f"mlir-opt-{major}" for major in range(30, 18, -1))]
    if named:
        names = [os.path.join(named, name) for name in names] if os.path.isdir(named) else [named]
    path = next(filter(None, map(probe.which, names)), None)
    if not path:
        cause = f"mlir={named}: there is no such program" if named else "a solver is in MLIR, and there is no mlir-opt"
        raise KbakeError(f"{cause}; {remedy}")
    try:
        version = re.search(r"^.*LLVM version.*", probe.ask(path, "--version"), re.MULTILINE)
        if not version or "rocdl-attach-target" not in probe.ask(path, "--help"):
            raise KbakeError("it is not an mlir-opt with the ROCDL target")
    except KbakeError as error:
        raise KbakeError(f"mlir={path}: {error}; {remedy}") from None
    programs = probe.with_libraries([path])
    return MlirOpt(path, version[0].strip(), digest(version[0], probe.hashes(programs)), tuple(programs))
