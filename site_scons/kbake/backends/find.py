"""Finds clang, its linker and the device libraries."""

import importlib.util
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kbake.backends.programs import Probe
from kbake.model.digest import digest
from kbake.model.errors import KbakeError

HOST_VARIABLES = ("ROCM_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH")
OLDEST_CLANG = 17  # the first with -fhip-emit-relocatable
_NEWEST_LOOKED_FOR = 30
_REMEDY = (
    f"name clang {OLDEST_CLANG} or later with clang=, with lld installed beside it, "
    "or install kbake's `toolchain` extra"
)


class Request(NamedTuple):
    """What the user said; empty for what they left open."""

    clang: str
    lld: str
    device_libs: str
    host: Mapping[str, str]
    """Those of `HOST_VARIABLES` that are set."""
    zig: str


class Install(NamedTuple):
    clang: tuple[str, ...]
    lld: tuple[str, ...]
    resource_dir: str
    has_opencl_header: bool
    rocm: str
    """The ROCm folder, if it has HIP's headers."""
    device_libs: str
    version: str
    linker_version: str
    processors: tuple[str, ...]
    programs: tuple[str, ...]
    fingerprints: Mapping[str, str]

    def portable(self) -> "Install":
        is_zig = len(self.clang) > 1
        return self._replace(
            clang=("zig", "clang", "-resource-dir", "zig-lib") if is_zig else ("clang",),
            lld=("zig", "ld.lld") if len(self.lld) > 1 else ("ld.lld",),
            rocm=self.rocm and "rocm",
            device_libs=self.device_libs and "device-libs",
        )


def installed_zig() -> str:
    spec = importlib.util.find_spec("ziglang")
    return os.path.join(os.path.dirname(spec.origin), "zig") if spec and spec.origin else ""


def find_install(request: Request, probe: Probe) -> Install:
    rejected = []
    for label, name in _candidates(request):
        path = probe.which(name) if name else None
        try:
            if path:
                found = _inspect(path, request, probe)
                break
            if label:
                raise KbakeError("there is no such program" if name else "ziglang is not installed")
        except KbakeError as error:
            if label:
                raise KbakeError(f"{label}: {error}; {_REMEDY}") from None
            rejected.append(f"{path}: {error}")
    else:
        passed_over = f" ({'; '.join(rejected)})" if rejected else ""
        raise KbakeError(f"found no usable clang{passed_over}; {_REMEDY}")
    rocm = request.host.get("ROCM_PATH") or re.sub(r"(/lib)?/llvm/bin/[^/]*$|.*", "", path, count=1)
    libraries = _device_libs(request, rocm, found["resource_dir"], probe)
    bitcode = [name for name in probe.files.names(libraries) if name.endswith(".bc")] if libraries else []
    hashes = [(name, probe.files.state(f"{libraries}/{name}")) for name in bitcode]
    found["fingerprints"]["device_libs"] = digest(hashes)
    found["programs"] += tuple(f"{libraries}/{name}" for name in bitcode)
    has_hip = bool(rocm) and probe.files.is_file(f"{rocm}/include/hip/hip_runtime.h")
    return Install(**found, rocm=rocm if has_hip else "", device_libs=libraries)


def _candidates(request: Request) -> Iterator[tuple[str, str]]:
    """Programs to try. One that the user named has a label, and is never passed over."""
    if request.clang:
        named = request.zig if request.clang in ("zig", "ziglang") else request.clang
        yield f"clang={request.clang}", os.path.join(named, "clang") if os.path.isdir(named) else named
    if folder := request.host.get("HIP_CLANG_PATH"):
        yield f"HIP_CLANG_PATH={folder}", os.path.join(folder, "clang")
    rocm = request.host.get("ROCM_PATH", "/opt/rocm")
    versioned = [f"clang-{major}" for major in range(_NEWEST_LOOKED_FOR, OLDEST_CLANG - 1, -1)]
    for name in (f"{rocm}/llvm/bin/clang", f"{rocm}/lib/llvm/bin/clang", "clang", *versioned, request.zig):
        yield "", name


def _inspect(path: str, request: Request, probe: Probe) -> dict[str, Any]:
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
    if os.path.basename(real) == "zig":
        resource_dir = os.path.join(os.path.dirname(real), "lib")  # zig looks for it in the wrong place
        clang += ("-resource-dir", resource_dir)
    lld = _linker(path, real, clang, request, probe)
    try:
        linker_version = re.search(r"^.*LLD [^(\n]*", probe.ask(*lld, "--version"), re.MULTILINE)
    except KbakeError as error:
        raise KbakeError(f"its linker {lld[0]} is unusable: {error}") from None
    if not linker_version:
        raise KbakeError(f"its linker {lld[0]} is not lld")
    compiler_files, linker_files = probe.with_libraries([path, real]), probe.with_libraries(lld[:1])
    return {
        "clang": clang,
        "lld": lld,
        "resource_dir": resource_dir,
        "has_opencl_header": probe.files.is_file(f"{resource_dir}/include/opencl-c-base.h"),
        "version": version[0].strip(),
        "linker_version": linker_version[0].strip(),
        "processors": processors,
        "programs": tuple(dict.fromkeys([*compiler_files, *linker_files])),
        "fingerprints": {
            "clang": digest(version[0], probe.hashes(compiler_files)),
            "lld": digest(linker_version[0], probe.hashes(linker_files)),
        },
    }


def _linker(path: str, real: str, clang: tuple[str, ...], request: Request, probe: Probe) -> tuple[str, ...]:
    """The named linker, else the compiler's own."""
    if request.lld:
        if named := probe.which(request.lld):
            return (named,)
        raise KbakeError(f"there is no program lld={request.lld}")
    for program in (os.path.realpath(path), real):
        if beside := probe.which(os.path.join(os.path.dirname(program), "ld.lld")):
            return (beside,)
    if os.path.basename(real) == "zig":
        return (real, "ld.lld")
    if elsewhere := probe.which(probe.ask(*clang, "-print-prog-name=ld.lld").strip()):
        return (elsewhere,)
    raise KbakeError("it has no ld.lld")


def _device_libs(request: Request, rocm: str, resource_dir: str, probe: Probe) -> str:
    def holding_bitcode(*bases: str) -> str:
        folders = [base + below for base in bases for below in ("", "/amdgcn/bitcode", "/lib/amdgcn/bitcode")]
        return next((os.path.abspath(each) for each in folders if probe.files.is_file(f"{each}/ocml.bc")), "")

    if request.device_libs == "none":
        return ""
    named = {"device_libs": request.device_libs} | {name: request.host.get(name, "") for name in HOST_VARIABLES[2:]}
    for label, value in named.items():
        if value and (folder := holding_bitcode(*value.split(os.pathsep))):
            return folder
        if value:
            raise KbakeError(f"{label}={value}: no ocml.bc there; name the device libraries' bitcode folder")
    return holding_bitcode(*filter(None, [rocm, resource_dir]))
