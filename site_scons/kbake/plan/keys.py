"""Plans a solver that is a list of MIOpen's keys: each key is one job."""

import os
from collections import defaultdict
from collections.abc import Sequence

from kbake.declare.keys import Key
from kbake.declare.solver import Declaration
from kbake.model.arch import Arch
from kbake.model.errors import KbakeError, Mistakes, brief
from kbake.model.job import Job
from kbake.plan.coverage import Coverage
from kbake.plan.plan import Plan, Target, Variant
from kbake.plan.sources import Sources

MAX_FOLDERS = 10_000

# What MIOpen adds after the key is formed, by the source's extension, as its in-process compiles do.
_ADDED = {
    ".s": (),
    ".cl": (
        *("-cl-std=CL2.0", "-cl-kernel-arg-info", "-O3", "-D__IMAGE_SUPPORT__=1", "-D__OPENCL_VERSION__=200"),
        *("-mllvm", "-amdgpu-early-inline-all", "-mllvm", "-amdgpu-internalize-symbols", "-Wno-everything"),
    ),
    ".cpp": (
        *("-O3", "-D__HIP_PLATFORM_AMD__=1", "-DMIOPEN_DONT_USE_HIP_RUNTIME_HEADERS"),
        *("-DHIP_PACKAGE_VERSION_FLAT=6002000000", "-fno-gpu-rdc", "-fno-offload-uniform-block", "-Wno-everything"),
    ),
}


def expand_keys(declaration: Declaration, arch: Arch, sources: Sources) -> Plan:
    top, processor = declaration.document.top, arch.target.processor
    keys = [key for key in declaration.keys if key.processor == processor]
    coverage = Coverage("partial", f"only the {len(keys)} keys of the list have kernels")
    if not keys:
        coverage = Coverage("not_applicable", f"no key of the list ends in -mcpu={processor}")
    plan = Plan(declaration.solver, top["description"].text().strip(), arch, coverage, arch.num_cu)
    if sourceless := [key for key in declaration.keys if not key.processor]:
        plan.warnings.append(f"{sourceless[0].place}: {len(sourceless)} .mlir keys are left out: they have no source")
    tree = _Tree(sources, top["include"].texts())
    mistakes = Mistakes()
    for key in keys:
        with mistakes.at(key.place):
            language = sources.languages.of_source(key.source)
            shared = sources.common_flags(language)
            options = (*shared.options, *_options(key), *top["options"][language.name].texts())
            files = ((tree.find(key.source),), shared.includes + tree.includes)
            job = Job(arch.target, declaration.folder, language.name, *files, shared.defines, options, key=key[:2])
            target = Target((), key[:2], plan.counts, [len(plan.jobs)], f"key in {top['keys'].text()}")
            plan.variants[variant := Variant(0, key[:2])] = (len(plan.jobs), "")
            plan.jobs.append(job)
            plan.targets.append(target)
            plan.first_use.append((target, variant))
    mistakes.check()
    return plan


def _options(key: Key) -> tuple[str, ...]:
    extension = os.path.splitext(key.source)[1]
    has_standard = any(option.lstrip("-").startswith("std=") for option in key.options)
    options = [*key.options, *_ADDED[extension]]
    if extension == ".cpp" and key.processor == "gfx908":
        options.append("-DCK_AMD_BUFFER_ATOMIC_FADD_RETURNS_FLOAT=1")
    if extension == ".cpp" and not has_standard:
        options.append("-std=c++17")
    return tuple(options)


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
                if os.path.splitext(name)[1] not in (*_ADDED, ".hip", ".mlir") and folder != includes[-1]:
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
