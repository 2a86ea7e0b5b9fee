"""Finds clang, its linker and the device libraries."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from kbake.backends.host import Host
from kbake.backends.programs import Probe
from kbake.model.digest import digest
from kbake.model.errors import KbakeError

OLDEST_CLANG = 17  # the first with -fhip-emit-relocatable
_NEWEST_LOOKED_FOR = 30
_REMEDY = (
    f"name clang {OLDEST_CLANG} or later with clang=, with lld installed beside it, "
    "or install kbake's `toolchain` extra"
)


class Program(NamedTuple):
    command: tuple[str, ...]
    version: str
    fingerprint: str


class Install(NamedTuple):
    clang: Program
    lld: Program
    resource_dir: str
    has_opencl_header: bool
    processors: tuple[str, ...]
    programs: tuple[str, ...]
    """The files that the fingerprints were taken of."""
    rocm: str = ""
    """The ROCm folder, if it has HIP's headers."""
    device_libs: str = ""
    device_libs_fingerprint: str = ""
    adds_options: bool = False
    """Whether it can get options that kbake does not see, from a wrapper or from a variable."""

    @property
    def version(self) -> str:
        return self.clang.version

    def portable(self) -> "Install":
        clang = ("zig", "clang", "-resource-dir", "zig-lib") if len(self.clang.command) > 1 else ("clang",)
        lld = ("zig", "ld.lld") if len(self.lld.command) > 1 else ("ld.lld",)
        return self._replace(
            clang=self.clang._replace(command=clang),
            lld=self.lld._replace(command=lld),
            rocm=self.rocm and "rocm",
            device_libs=self.device_libs and "device-libs",
        )


def find_install(host: Host, probe: Probe) -> Install:
    path, install = _first_usable(host, probe)
    rocm = host.variables.get("ROCM_PATH") or re.sub(r"(/lib)?/llvm/bin/[^/]*$|.*", "", path, count=1)
    libraries = _device_libs(host, rocm, install.resource_dir, probe)
    bitcode = [name for name in probe.files.names(libraries) if name.endswith(".bc")] if libraries else []
    has_hip = bool(rocm) and probe.files.is_file(f"{rocm}/include/hip/hip_runtime.h")
    return install._replace(
        programs=(*install.programs, *(f"{libraries}/{name}" for name in bitcode)),
        rocm=rocm if has_hip else "",
        device_libs=libraries,
        device_libs_fingerprint=digest([(name, probe.files.state(f"{libraries}/{name}")) for name in bitcode]),
    )


def _first_usable(host: Host, probe: Probe) -> tuple[str, Install]:
    rejected = []
    for label, name in _candidates(host):
        path = probe.which(name) if name else None
        try:
            if path:
                return path, _inspect(path, host.choices.get("lld", ""), probe)
            if label:
                raise KbakeError("there is no such program" if name else "ziglang is not installed")
        except KbakeError as error:
            if label:
                raise KbakeError(f"{label}: {error}; {_REMEDY}") from None
            rejected.append(f"{path}: {error}")
    passed_over = f" ({'; '.join(rejected)})" if rejected else ""
    raise KbakeError(f"found no usable clang{passed_over}; {_REMEDY}")


def _candidates(host: Host) -> Iterator[tuple[str, str]]:
    """Programs to try. One that the user named has a label, and is never passed over."""
    zig = next((f"{folder}/zig" for folder in host.packages["ziglang"]), "")
    if chosen := host.choices.get("clang"):
        named = zig if chosen in ("zig", "ziglang") else chosen
        yield f"clang={chosen}", os.path.join(named, "clang") if os.path.isdir(named) else named
    if folder := host.variables.get("HIP_CLANG_PATH"):
        yield f"HIP_CLANG_PATH={folder}", os.path.join(folder, "clang")
    rocm = host.variables.get("ROCM_PATH", "/opt/rocm")
    versioned = [f"clang-{major}" for major in range(_NEWEST_LOOKED_FOR, OLDEST_CLANG - 1, -1)]
    for name in (f"{rocm}/llvm/bin/clang", f"{rocm}/lib/llvm/bin/clang", "clang", *versioned, zig):
        yield "", name


def _inspect(path: str, named_linker: str, probe: Probe) -> Install:
    clang: tuple[str, ...] = (path, "clang") if os.path.basename(path) == "zig" else (path,)
    version = re.search(r"^.*clang version (\d+).*", probe.ask(*clang, "--version"), re.MULTILINE)
    if not version:
        raise KbakeError("it is not clang")
    if int(version[1]) < OLDEST_CLANG:
        raise KbakeError(f"it is version {version[1]}")
    amdgpu = (*clang, "--no-default-config", "--target=amdgcn-amd-amdhsa", "-nogpulib")
    processors = tuple(re.findall(r"^\s+(gfx\S+)$", probe.ask(*amdgpu, "-print-supported-cpus"), re.MULTILINE))
    plan = probe.ask(*amdgpu, "-###", "-x", "cl", "-c", os.devnull)
    inner = re.search(r'^ "([^"]+)" "-cc1".* "-resource-dir" "([^"]+)"', plan, re.MULTILINE)
    if not processors or not inner:
        raise KbakeError("it was built without the AMDGPU target")
    real, resource_dir = inner.groups()  # the same as `path`, unless that is a wrapper
    unwrapped = (real, "clang") if os.path.basename(real) == "zig" else (real,)
    adds_options = not os.path.samefile(path, real) and _commands(clang, probe) != _commands(unwrapped, probe)
    if os.path.basename(real) == "zig":
        resource_dir = os.path.join(os.path.dirname(real), "lib")  # zig looks for it in the wrong place
        clang += ("-resource-dir", resource_dir)
    lld = _linker(path, real, clang, named_linker, probe)
    try:
        linker_version = re.search(r"^.*LLD [^(\n]*", probe.ask(*lld, "--version"), re.MULTILINE)
    except KbakeError as error:
        raise KbakeError(f"its linker {lld[0]} is unusable: {error}") from None
    if not linker_version:
        raise KbakeError(f"its linker {lld[0]} is not lld")
    compiler_files, linker_files = probe.with_libraries([path, real]), probe.with_libraries(lld[:1])
    return Install(
        Program(clang, version[0].strip(), digest(version[0], probe.hashes(compiler_files))),
        Program(lld, linker_version[0].strip(), digest(linker_version[0], probe.hashes(linker_files))),
        resource_dir,
        probe.files.is_file(f"{resource_dir}/include/opencl-c-base.h"),
        processors,
        tuple(dict.fromkeys([*compiler_files, *linker_files])),
        adds_options=adds_options,
    )


def _commands(clang: tuple[str, ...], probe: Probe) -> list[str]:
    """What the driver would run for a source of each language."""
    common = ("--no-default-config", "-nogpulib", "-###", "-S", "-o", "-")
    hip = ("-x", "hip", "--cuda-device-only", "--offload-arch=gfx900", "-nogpuinc", "-fuse-cuid=none")
    languages = (hip, ("-x", "cl", "--target=amdgcn-amd-amdhsa"))
    plans = [probe.ask(*clang, *common, *flags, os.devnull) for flags in languages]
    return re.findall(r'^ "[^"]+" ("-cc1".*)', "\n".join(plans), re.MULTILINE)


def _linker(path: str, real: str, clang: tuple[str, ...], chosen: str, probe: Probe) -> tuple[str, ...]:
    """The named linker, else the compiler's own."""
    if chosen:
        if named := probe.which(chosen):
            return (named,)
        raise KbakeError(f"there is no program lld={chosen}")
    for program in (os.path.realpath(path), real):
        if beside := probe.which(os.path.join(os.path.dirname(program), "ld.lld")):
            return (beside,)
    if os.path.basename(real) == "zig":
        return (real, "ld.lld")
    if elsewhere := probe.which(probe.ask(*clang, "-print-prog-name=ld.lld").strip()):
        return (elsewhere,)
    raise KbakeError("it has no ld.lld")


def _device_libs(host: Host, rocm: str, resource_dir: str, probe: Probe) -> str:
    def holding_bitcode(*bases: str) -> str:
        folders = [base + below for base in bases for below in ("", "/amdgcn/bitcode", "/lib/amdgcn/bitcode")]
        return next((os.path.abspath(each) for each in folders if probe.files.is_file(f"{each}/ocml.bc")), "")

    named = {"device_libs": host.choices.get("device_libs", "")}
    if named["device_libs"] == "none":
        return ""
    named |= {name: host.variables.get(name, "") for name in ("HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH")}
    for label, value in named.items():
        if value and (folder := holding_bitcode(*value.split(os.pathsep))):
            return folder
        if value:
            raise KbakeError(f"{label}={value}: no ocml.bc there; name the device libraries' bitcode folder")
    return holding_bitcode(*filter(None, [rocm, resource_dir]))
