"""Finds clang, its linker and the device libraries."""

import os
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from kbake.backends.clang.rocm import (
    bitcode_folder,
    fitting_clangs,
    has_headers,
    hip_version,
    installed_rocm,
    library_folders,
    named_rocm,
    rocm_around,
)
from kbake.backends.host import Host
from kbake.backends.programs import Candidate, Probe, first_usable
from kbake.model.digest import digest
from kbake.model.errors import KbakeError

OLDEST_CLANG = 17  # the first with -fhip-emit-relocatable
_MAJORS = range(30, OLDEST_CLANG - 1, -1)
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
    major: int
    resource_dir: str
    has_opencl_header: bool
    has_hip_wrappers: bool
    """Whether clang has the headers of its own that HIP's headers rely on."""
    processors: tuple[str, ...]
    programs: tuple[str, ...]
    """The files that the fingerprints were taken of."""
    rocm: str = ""
    """The ROCm folder, if it has HIP's headers and this clang can use them."""
    hip_version: str = ""
    lacks_wave_size: bool = False
    """Whether those headers need a macro for the wave size that this clang does not define."""
    device_libs: str = ""
    device_libs_fingerprint: str = ""
    wrapper_adds_options: bool = False
    """Whether it is a wrapper that gives the real clang options of its own."""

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
    files = probe.files
    named = named_rocm(host, files)
    rocm = installed_rocm(files) if named is None else named
    inspect = partial(_inspect, named_linker=host.choices.get("lld", ""), probe=probe)
    install = first_usable(_candidates(host, rocm, probe), inspect, "clang", _REMEDY)
    if named is None:  # a clang that could not use an installation's headers is left without it, unless it is named
        rocm = rocm_around(install.clang.command[0], files) or (rocm if install.has_hip_wrappers else "")
    readable = range(install.major, OLDEST_CLANG - 1, -1)  # LLVM reads the bitcode of its earlier versions
    libraries = _named_device_libs(host, probe)
    if libraries is None:
        libraries = bitcode_folder(library_folders(rocm, install.resource_dir, readable, files), files)
    bitcode = [name for name in files.names(libraries) if name.endswith(".bc")] if libraries else []
    install = install._replace(
        programs=(*install.programs, *(f"{libraries}/{name}" for name in bitcode)),
        device_libs=libraries,
        device_libs_fingerprint=digest([(name, files.state(f"{libraries}/{name}")) for name in bitcode]),
    )
    if not (install.has_hip_wrappers and has_headers(rocm, files)):
        return install
    version = hip_version(rocm, files)
    lacks_wave_size = int(version.partition(".")[0] or 0) < 7 and not _defines_wave_size(install, probe)
    return install._replace(rocm=rocm, hip_version=version, lacks_wave_size=lacks_wave_size)


def _defines_wave_size(install: Install, probe: Probe) -> bool:
    target = ("--no-default-config", "--target=amdgcn-amd-amdhsa", "-mcpu=gfx900", "-nogpulib")
    return "__AMDGCN_WAVEFRONT_SIZE " in probe.ask(*install.clang.command, *target, "-dM", "-E", "-x", "c", os.devnull)


def _candidates(host: Host, rocm: str, probe: Probe) -> Iterator[Candidate]:
    zig = next((f"{folder}/zig" for folder in host.packages["ziglang"]), "")
    if (chosen := host.choices.get("clang")) in ("zig", "ziglang"):
        yield Candidate(zig, f"clang={chosen}", "ziglang is not installed")
    elif chosen:
        yield Candidate(os.path.join(chosen, "clang") if os.path.isdir(chosen) else chosen, f"clang={chosen}")
    if folder := host.variables.get("HIP_CLANG_PATH"):
        yield Candidate(os.path.join(folder, "clang"), f"HIP_CLANG_PATH={folder}")
    of_rocm = fitting_clangs(rocm, _MAJORS, probe.files) if rocm else ()
    names = filter(None, (*of_rocm, "clang", *(f"clang-{major}" for major in _MAJORS), zig))
    yield from map(Candidate, filter(None, map(probe.which, names)))


def _inspect(name: str, named_linker: str, probe: Probe) -> Install | None:
    if not (path := name and probe.which(name)):
        return None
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
        int(version[1]),
        resource_dir,
        probe.files.is_file(f"{resource_dir}/include/opencl-c-base.h"),
        probe.files.is_file(f"{resource_dir}/include/__clang_hip_runtime_wrapper.h"),
        processors,
        tuple(dict.fromkeys([*compiler_files, *linker_files])),
        wrapper_adds_options=adds_options,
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


def _named_device_libs(host: Host, probe: Probe) -> str | None:
    """It is empty for `device_libs=none`, and None if the user has named none."""
    named = {"device_libs": host.choices.get("device_libs", "")}
    if named["device_libs"] == "none":
        return ""
    named |= {name: host.variables.get(name, "") for name in ("HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH")}
    for label, value in named.items():
        if value and (folder := bitcode_folder(value.split(os.pathsep), probe.files)):
            return folder
        if value:
            raise KbakeError(f"{label}={value}: no ocml.bc there; name the device libraries' bitcode folder")
    return None
