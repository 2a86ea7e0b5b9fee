"""Hands out the compiler for a language and arch, looking for its tools on first use."""

import sys
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from kbake.backends.assembly import Assembly
from kbake.backends.compiler import Compiler
from kbake.backends.environment import compiler_environment
from kbake.backends.find import HOST_VARIABLES, Install, Request, find_install, installed_zig
from kbake.backends.hip import Hip
from kbake.backends.opencl import OpenCl
from kbake.backends.programs import HashedFiles, Probe
from kbake.model.errors import KbakeError
from kbake.model.target import TargetId

if TYPE_CHECKING:
    from kbake.backends.toolkit import Toolkit

Remember = Callable[[str, object, Callable[[HashedFiles], Any]], Any]
"""Computes a named answer, unless it is known for that context and its files are unchanged."""

_CLANG_LANGUAGES: dict[str, Callable[..., Compiler]] = {"hip": Hip, "opencl": OpenCl, "assembly": Assembly}


class Choices(NamedTuple):
    """The variables that choose tools; empty where they were left open."""

    clang: str = ""
    lld: str = ""
    device_libs: str = ""
    mlir: str = ""
    nvcc: str = ""
    code_object_version: int = 0
    pass_env: tuple[str, ...] = ()


class Toolbox:
    def __init__(self, choices: Choices, host: Mapping[str, str], remember: Remember) -> None:
        self.environment = compiler_environment(host, choices.pass_env)
        self._choices = choices
        self._host = host
        self._remember = remember
        self._compilers: dict[tuple[str, TargetId], Compiler] = {}

    def compiler(self, language: str, arch: TargetId) -> Compiler:
        if (language, arch) not in self._compilers:
            if objection := _language_objection(language, arch) or self._objection(arch):
                raise KbakeError(f"arch={arch}: {objection}")
            self._compilers[language, arch] = self._nvidia(arch) if arch.capability else self._amd(language, arch)
        return self._compilers[language, arch]

    def accepts(self, arch: TargetId) -> bool:
        """Whether `arch=all` includes the arch. NVIDIA's need nvcc=, so that installing CUDA changes no build."""
        if arch.capability:
            return bool(self._choices.nvcc) and not self._objection(arch)
        if self._objection(arch):
            return False
        install = self._install
        isa = f"{install.device_libs}/oclc_isa_version_{arch.processor.removeprefix('gfx')}.bc"
        return not install.device_libs or isa in install.programs

    def _amd(self, language: str, arch: TargetId) -> Compiler:
        kind = self._mlir() if language == "mlir" else _CLANG_LANGUAGES[language]
        version = self._choices.code_object_version or (6 if arch.is_generic else 5)
        return kind(self._install, arch, version, self.environment.keyed)

    def _nvidia(self, arch: TargetId) -> Compiler:
        from kbake.backends.nvcc import Nvcc
        from kbake.backends.nvrtc import Nvrtc

        kind = Nvrtc if self._toolkit.name == "nvrtc" else Nvcc
        return kind(self._toolkit, arch, self.environment.keyed)

    def _mlir(self) -> Callable[..., Compiler]:
        from kbake.backends.mlir import Mlir, MlirOpt, find_mlir_opt

        named, variables = self._choices.mlir, self.environment.variables
        context = (named, variables.get("PATH"), variables.get("LD_LIBRARY_PATH"))
        found = self._remember("mlir", context, lambda files: find_mlir_opt(named, Probe(files, variables)))
        return partial(Mlir, MlirOpt(*found))

    def _objection(self, arch: TargetId) -> str | None:
        if arch.capability:
            if arch.processor.rstrip("af") in self._toolkit.processors:
                return None
            return f"{self._toolkit.version} does not know this processor; name another release with nvcc="
        if arch.processor not in self._install.processors:
            return f"{self._install.version} does not know this processor; name a newer one with clang="
        if arch.is_generic and self._choices.code_object_version in (4, 5):
            return "a generic target needs code object version 6; raise or drop code_object_version="
        return None

    @cached_property
    def _install(self) -> Install:
        choices, variables = self._choices, self.environment.variables
        host = {name: self._host[name] for name in HOST_VARIABLES if self._host.get(name)}
        request = Request(choices.clang, choices.lld, choices.device_libs, host, installed_zig())
        context = (request, variables.get("PATH"), variables.get("LD_LIBRARY_PATH"), self.environment.keyed)
        found = self._remember("clang", context, lambda files: find_install(request, Probe(files, variables)))
        return Install(*found)

    @cached_property
    def _toolkit(self) -> "Toolkit":
        from kbake.backends import toolkit

        variables = self.environment.variables
        homes = tuple(self._host[name] for name in toolkit.HOME_VARIABLES if self._host.get(name))
        request = toolkit.Request(self._choices.nvcc, homes, toolkit.wheel_folders(), sys.executable)
        context = (request, variables.get("PATH"), variables.get("LD_LIBRARY_PATH"), self.environment.keyed)
        found = self._remember("cuda", context, lambda files: toolkit.find_toolkit(request, Probe(files, variables)))
        return toolkit.Toolkit(*found)


def _language_objection(language: str, arch: TargetId) -> str | None:
    if arch.capability and language not in ("cuda", "hip"):
        return (
            f"{language} sources cannot be compiled for an NVIDIA GPU; "
            "add `arch.vendor == 'amd'` to their solver's `applies`, or pass exclude="
        )
    if language == "cuda" and not arch.capability:
        return (
            "cuda sources cannot be compiled for an AMD GPU; add `arch.vendor == 'nvidia'` to their solver's "
            "`applies`, or `language: hip` to a kernel that is valid HIP"
        )
    return None
