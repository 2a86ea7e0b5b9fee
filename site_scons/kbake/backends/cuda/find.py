"""Finds NVIDIA's compiler: nvcc, or the NVRTC library of the `cuda` extra."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from kbake.backends.host import Host
from kbake.backends.programs import Candidate, Probe, first_usable
from kbake.model.digest import digest
from kbake.model.errors import KbakeError

_NVRTC_DRIVER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "nvrtc_driver.py")
CCBIN = "-ccbin="
_REMEDY = "name NVIDIA's compiler with nvcc=, or install kbake's `cuda` extra and pass nvcc=nvrtc"


class Toolkit(NamedTuple):
    name: str
    command: tuple[str, ...]
    version: str
    root: str
    """The folder that CUDA's own headers lie under."""
    flags: tuple[str, ...]
    """The flags that every compile needs."""
    processors: tuple[str, ...]
    programs: tuple[str, ...]
    fingerprint: str


def find_toolkit(host: Host, probe: Probe) -> Toolkit:
    def inspect(name: str) -> Toolkit | None:
        return _nvrtc(host, probe) if name == "nvrtc" else _nvcc(name, _host_compiler_flags(host.variables), probe)

    return first_usable(_candidates(host), inspect, "compiler for NVIDIA GPUs", _REMEDY)


def _candidates(host: Host) -> Iterator[Candidate]:
    if not (chosen := host.choices.get("nvcc")):
        homes = filter(None, map(host.variables.get, ("CUDA_HOME", "CUDA_PATH")))
        yield from map(Candidate, (*(f"{home}/bin/nvcc" for home in homes), "nvcc", "nvrtc"))
    elif chosen == "nvrtc":
        yield Candidate(chosen, "nvcc=nvrtc", "NVRTC is not installed")
    else:
        below = "bin/nvcc" if os.path.isdir(f"{chosen}/bin") else "nvcc"
        yield Candidate(os.path.join(chosen, below) if os.path.isdir(chosen) else chosen, f"nvcc={chosen}")


def _nvrtc(host: Host, probe: Probe) -> Toolkit | None:
    wheels = [f"{folder}/cu13" for folder in host.packages["nvidia"]]  # where NVIDIA's wheels for CUDA 13 lie
    root = next((each for each in wheels if probe.files.is_file(f"{each}/lib/libnvrtc.so.13")), None)
    if not root:
        return None
    names = [name for name in probe.files.names(f"{root}/lib") if name.startswith("libnvrtc-builtins.so.")]
    programs = (_NVRTC_DRIVER, f"{root}/lib/libnvrtc.so.13", *(f"{root}/lib/{name}" for name in names))
    command = (sys.executable, "-I", "-S", _NVRTC_DRIVER, f"{root}/lib")
    release, *numbers = probe.ask(*command, "about").split()
    flags = (f"-I{root}/include", f"-I{root}/include/cccl")
    processors = tuple(f"sm_{number}" for number in numbers)
    fingerprint = digest(probe.hashes(programs))
    return Toolkit("nvrtc", command, f"NVRTC {release}", root, flags, processors, programs, fingerprint)


def _host_compiler_flags(variables: Mapping[str, str]) -> list[str]:
    """What nvcc's own variables say of its host compiler. Their other flags stay out, as CXXFLAGS does."""
    flags = " ".join(variables.get(name, "") for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"))
    named = [
        variables.get("NVCC_CCBIN"),
        *re.findall(r"(?<!\S)(?:-ccbin|--compiler-bindir)[= ]+[\"']?([^\s\"']+)", flags),
    ]
    chosen = [f"{CCBIN}{os.path.abspath(path) if '/' in path else path}" for path in named[-1:] if path]
    return chosen + re.findall(r"--?allow-unsupported-compiler", flags)[:1]


def _nvcc(name: str, flags: list[str], probe: Probe) -> Toolkit | None:
    if not (path := probe.which(name)):
        return None
    release = re.search(r"^Cuda compilation tools, .* V(\S+)", probe.ask(path, "--version"), re.MULTILINE)
    if not release:
        raise KbakeError("it is not nvcc")
    try:
        plan = probe.ask(path, "--dryrun", *flags, "-cubin", "-x", "cu", os.devnull)
    except KbakeError as error:
        raise KbakeError(f"{error}, and it needs g++ for its preprocessor") from None
    settings = dict(re.findall(r"^#\$ (\w+)=(.*)", plan, re.MULTILINE))
    preprocessor = re.search(r"^#\$ (\S+) .* -E ", plan, re.MULTILINE)
    if not preprocessor or "_HERE_" not in settings:
        raise KbakeError("it does not say which programs it runs")
    here = settings["_HERE_"]
    inner = Probe(probe.files, {"PATH": f"{settings.get('CICC_PATH', here)}:{settings.get('PATH', here)}"})
    host = preprocessor[1].replace('"', "")
    host = inner.which(host) or probe.which(host) or host
    parts = [f"{here}/nvcc", f"{here}/nvcc.profile", inner.which("cicc"), inner.which("ptxas"), host]
    parts.append(f"{settings.get('NVVMIR_LIBRARY_DIR', here)}/libdevice.10.bc")
    with suppress(KbakeError):  # only gcc preprocesses in a second program
        parts.append(probe.which(probe.ask(host, "-print-prog-name=cc1plus").strip()))
    programs = tuple(dict.fromkeys(each for each in (path, *parts) if each and probe.files.is_file(each)))
    # The names of things without external linkage hold a hash of the source's absolute path, or a random number.
    flags += ["-Xcicc=--orig_src_path_name,kernel"] if "--orig_src_path_name" in plan else []
    flags += ["--frandom-seed=0"] if "--frandom-seed" in probe.ask(path, "--help") else []
    processors = tuple(probe.ask(path, "--list-gpu-code").split())
    fingerprint = digest(release[0], probe.hashes(programs))
    root = settings.get("TOP", here)
    return Toolkit("nvcc", (path,), f"nvcc {release[1]}", root, tuple(flags), processors, programs, fingerprint)
