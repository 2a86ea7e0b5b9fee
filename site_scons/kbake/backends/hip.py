"""Device-only HIP."""

from kbake.backends.clang import Clang
from kbake.backends.find import Install


class Hip(Clang):
    def language_flags(self, install: Install) -> list[str]:
        return [
            *("-x", "hip", f"--offload-arch={self.arch}", "--cuda-device-only", "--no-gpu-bundle-output"),
            # Otherwise the driver links by itself, through any program named lld that it can find.
            "-fhip-emit-relocatable",
            # Otherwise a symbol is made from the source and output paths.
            "-fuse-cuid=none",
            f"--rocm-path={install.rocm}" if install.rocm else "-nogpuinc",
        ]

    def batches(self) -> bool:
        return not self._install.rocm  # with ROCm, clang includes headers by itself that could see any define
