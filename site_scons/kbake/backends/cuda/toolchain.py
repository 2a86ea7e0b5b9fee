"""NVIDIA's compiler on this machine."""

from collections.abc import Sequence

from kbake.backends.cuda.compiler import Cuda
from kbake.backends.cuda.find import Toolkit, find_toolkit
from kbake.backends.cuda.nvcc import Nvcc
from kbake.backends.cuda.nvrtc import Nvrtc
from kbake.backends.host import Host
from kbake.backends.scanning.headers import Headers
from kbake.model.errors import KbakeError
from kbake.model.lazy import locked_property
from kbake.model.target import TargetId


class CudaToolchain:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._headers = Headers()

    def compiler(self, language: str, arch: TargetId) -> Cuda:
        toolkit = self._toolkit
        if not self._knows(arch):
            raise KbakeError(
                f"arch={arch}: {toolkit.version} does not know this processor; name another release with nvcc="
            )
        kind = Nvrtc if toolkit.name == "nvrtc" else Nvcc
        return kind(toolkit, arch, self._host, self._headers)

    def accepted(self, archs: Sequence[TargetId]) -> list[TargetId]:
        """Only where nvcc= is given, so that installing CUDA changes no build."""
        return list(filter(self._knows, archs)) if "nvcc" in self._host.choices else []

    def _knows(self, arch: TargetId) -> bool:
        return arch.processor.rstrip("af") in self._toolkit.processors

    @locked_property
    def _toolkit(self) -> Toolkit:
        return self._host.remember("cuda", Toolkit, lambda probe: find_toolkit(self._host, probe))


def open_toolchain(host: Host) -> CudaToolchain:
    return CudaToolchain(host)
