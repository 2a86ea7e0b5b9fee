"""OpenCL C."""

from kbake.backends.clang import Clang
from kbake.backends.find import Install


class OpenCl(Clang):
    def language_flags(self, install: Install) -> list[str]:
        flags = ["-x", "cl", "--target=amdgcn-amd-amdhsa", f"-mcpu={self.arch}"]
        return flags if install.has_opencl_header else [*flags, "-cl-no-stdinc"]
