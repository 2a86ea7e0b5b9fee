"""Turns a key of MIOpen's kernel DB into a job, which compiles it as MIOpen would."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from kbake.declare.document import Document
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError, brief
from kbake.model.job import Job
from kbake.model.lazy import locked_property
from kbake.model.solver import Solver
from kbake.plan.listed import listed_solver
from kbake.plan.sources import Sources

MAX_FOLDERS = 10_000
HIPRTC_HEADER = "hiprtc_runtime.h"
PLAIN_LOADS_HEADER = "kbake_plain_loads.h"

_SOURCE_EXTENSIONS = (".s", ".cl", ".cpp", ".hip", ".mlir")
_OPENCL = (
    *("-cl-std=CL2.0", "-cl-kernel-arg-info", "-O3"),
    *("-mllvm", "-amdgpu-early-inline-all", "-mllvm", "-amdgpu-internalize-symbols", "-Wno-everything"),
)


class MiopenBuild(NamedTuple):
    """What decides the flags that a build of MIOpen adds after it has formed a key."""

    hip_version: tuple[int, ...] = (6, 2, 0)
    uses_comgr: bool = True
    """Otherwise it starts clang."""
    folder: str = ""
    """Where the sources and headers lie that were taken out of the library."""
    files: Collection[str] = ()
    """The names in that folder."""


def solver_of_keys(document: Document) -> Solver:
    return listed_solver(os.path.basename(os.path.dirname(document.path)), ("name", "args"))


class KeyJobs:
    def __init__(self, document: Document, arch: Arch, sources: Sources, miopen: MiopenBuild) -> None:
        self._document = document
        self._arch = arch
        self._sources = sources
        self._miopen = miopen

    def job(self, name: str, args: str) -> Job:
        source, miopen = name.rpartition(".")[0], self._miopen
        language = self._sources.languages.of_source(source)
        shared = self._sources.common_flags(language)
        is_embedded = source in miopen.files
        path = f"{miopen.folder}/{source}" if is_embedded else self._tree.find(source)
        includes = (*(() if is_embedded else self._tree.includes), *filter(None, [miopen.folder]))
        own = _own_options(args)
        declared = self._document.top["options"][language.name].texts()
        options = (*shared.options, *own, *self._added(source, own), *declared)
        files = ((path,), shared.includes + includes)
        folder = os.path.dirname(self._document.path)
        return Job(self._arch.target, folder, language.name, *files, shared.defines, options, key=(name, args))

    def _added(self, source: str, own: Sequence[str]) -> list[str]:
        extension = os.path.splitext(source)[1]
        if extension == ".cl" and self._miopen.uses_comgr:
            return [*_OPENCL[:3], "-D__IMAGE_SUPPORT__=1", "-D__OPENCL_VERSION__=200", *_OPENCL[3:]]
        if extension == ".cl":
            return [*_OPENCL, "-D__AMD__=1", "-cl-denorms-are-zero"]
        if source.startswith("static_kernel_") and PLAIN_LOADS_HEADER in self._miopen.files:
            return [*self._added_to_hip(own), "-include", PLAIN_LOADS_HEADER]
        return self._added_to_hip(own) if extension == ".cpp" else []

    def _added_to_hip(self, own: Sequence[str]) -> list[str]:
        major, minor, patch = self._miopen.hip_version
        has_header = HIPRTC_HEADER in self._miopen.files
        options = ["-O3", "-D__HIP_PLATFORM_AMD__=1"]
        if has_header or not self._miopen.folder:  # a key list names the header among its own options
            options.append("-DMIOPEN_DONT_USE_HIP_RUNTIME_HEADERS")
        options.append(f"-DHIP_PACKAGE_VERSION_FLAT={major * 10**9 + minor * 10**6 + patch}")
        options += ["-fno-gpu-rdc", "-fno-offload-uniform-block", "-Wno-everything"]
        if self._arch.target.processor == "gfx908":
            options.append("-DCK_AMD_BUFFER_ATOMIC_FADD_RETURNS_FLOAT=1")
        if not any(option.lstrip("-").startswith("std=") for option in own):
            options.append("-std=c++17")
        if has_header:
            wave_size = 64 if "-mwavefrontsize64" in own else self._arch.wave_size
            options.append("-DMIOPEN_HIP_RUNTIME_COMPILE")  # the later name of MIOPEN_DONT_USE_HIP_RUNTIME_HEADERS
            # The rest is what hipRTC adds, and a macro for its header that clang no longer defines.
            options += ["-nogpuinc", "-include", HIPRTC_HEADER, "-D__HIPCC_RTC__"]
            options += [f"-DHIP_VERSION_MAJOR={major}", f"-DHIP_VERSION_MINOR={minor}", f"-DHIP_VERSION_PATCH={patch}"]
            options += [f"-D__AMDGCN_WAVEFRONT_SIZE{suffix}={wave_size}" for suffix in ("", "__")]
        return options

    @locked_property
    def _tree(self) -> "_Tree":
        return _Tree(self._sources, self._document.top["include"].texts())


def _own_options(args: str) -> list[str]:
    """A repeated define stays only in its last place, which decides. So keys that differ in that share one compile."""
    words = [word for word in args.split(" ") if word and not word.startswith("-mcpu=")]
    last = {word: number for number, word in enumerate(words) if word.startswith("-D") and "=" in word}
    return [word for number, word in enumerate(words) if last.get(word, number) == number]


class _Tree:
    """The source folders and all below them. MIOpen addresses sources and headers by bare file name."""

    def __init__(self, sources: Sources, declared: Sequence[str]) -> None:
        self._sources = sources
        self._roots = [*map(sources.movable, declared), *sources.source_dirs] or ["."]
        self._folders: dict[str, list[str]] = defaultdict(list)
        includes = list(self._roots)
        pending = list(self._roots)
        for folder in pending:
            for name in sources.names(folder):
                if "." not in name:
                    pending.append(os.path.join(folder, name))
                    continue
                self._folders[name].append(folder)
                if os.path.splitext(name)[1] not in _SOURCE_EXTENSIONS and folder != includes[-1]:
                    includes.append(folder)
            if len(pending) > MAX_FOLDERS:
                raise KbakeError(f"over {MAX_FOLDERS:,} folders below {', '.join(self._roots)}; name fewer")
        self.includes = tuple(dict.fromkeys(includes))

    def find(self, name: str) -> str:
        paths = [os.path.join(folder, name) for folder in dict.fromkeys(self._folders.get(name, ()))]
        if not paths:
            roots = ", ".join(self._roots)
            raise KbakeError(f"no file {brief(name)} below {roots}; add its folder to `include` or source_dirs=")
        if len(paths) > 1:
            raise KbakeError(f"{brief(name)} is both {paths[0]} and {paths[1]}; name narrower source folders")
        return self._sources.find(paths[0])[0]
