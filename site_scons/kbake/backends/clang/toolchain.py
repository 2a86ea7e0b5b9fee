"""The clang of this machine, and its compiler for each language and arch."""

from collections.abc import Sequence

from kbake.backends.clang.compiler import Clang, Setup
from kbake.backends.clang.find import Install, find_install
from kbake.backends.clang.hip import Hip
from kbake.backends.clang.languages import Assembly, OpenCl
from kbake.backends.host import Host
from kbake.backends.scanning.assembler import AssemblerFiles
from kbake.backends.scanning.headers import Headers
from kbake.model.errors import KbakeError
from kbake.model.lazy import locked_property
from kbake.model.target import TargetId

_COMPILERS: dict[str, type[Clang]] = {"hip": Hip, "opencl": OpenCl, "assembly": Assembly}


class ClangToolchain:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._version = int(host.choices.get("code_object_version", 0))
        self._headers = Headers()
        self._assembler_files = AssemblerFiles()

    def compiler(self, language: str, arch: TargetId) -> Clang:
        return _COMPILERS[language](self.setup(arch))

    def accepted(self, archs: Sequence[TargetId]) -> list[TargetId]:
        return [arch for arch in archs if not self._objection(arch) and not self._lacks_device_libs(arch)]

    def setup(self, arch: TargetId) -> Setup:
        if objection := self._objection(arch):
            raise KbakeError(f"arch={arch}: {objection}")
        version = self._version or (6 if arch.is_generic else 5)
        install, host = self._install, self._host
        unseen = install.wrapper_adds_options or host.environment.may_add_options
        return Setup(install, arch, version, unseen, host.environment_facts, self._headers, self._assembler_files)

    def _objection(self, arch: TargetId) -> str | None:
        if arch.processor not in self._install.processors:
            return f"{self._install.version} does not know this processor; name a newer one with clang="
        if arch.is_generic and self._version in (4, 5):
            return "a generic target needs code object version 6; raise or drop code_object_version="
        return None

    def _lacks_device_libs(self, arch: TargetId) -> bool:
        """Whether the device libraries are there, but are older than the arch."""
        install = self._install
        isa = f"{install.device_libs}/oclc_isa_version_{arch.processor.removeprefix('gfx')}.bc"
        return bool(install.device_libs) and isa not in install.programs

    @locked_property
    def _install(self) -> Install:
        return self._host.remember("clang", Install, lambda probe: find_install(self._host, probe))


def open_toolchain(host: Host) -> ClangToolchain:
    return ClangToolchain(host)
