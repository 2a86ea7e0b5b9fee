"""HIP, OpenCL C and AMDGPU assembly, compiled by clang and linked by lld."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from kbake.backends.interface import BackEnd, Variable
from kbake.declare.language import Language
from kbake.model.errors import KbakeError

if TYPE_CHECKING:
    from kbake.declare.kernel_text import KernelText
    from kbake.declare.template import Template
    from kbake.model.job import Job

INSTANTIATE = "instantiate"
"""The detail of a job that names the kernel template which is to be instantiated after its sources."""

OUTLINE = "kbake.backends.scanning.outline:outline"

_MAX_SOURCE_BYTES = 64 << 20


def template_to_instantiate(kernel: KernelText) -> dict[str, Template]:
    """Sources that instantiate their kernels themselves are left as they are, so that their entries share one job."""
    entry = re.sub(r"\$\{[^}]*\}", "$", kernel.field["entry"].text()).strip()
    if not (named := re.fullmatch(r"(?:[\w$]*::)*([\w$]+) *<.*>", entry)):
        return {}
    code = "\n".join(_codes(kernel))
    for name in re.findall(
        r"\btemplate\s[^<;{}]*\b(?:__global__|global)\b[^<;{}]*?(\w*)\s*(?:[<;]|\([^<;{}]*;|$)", code
    ):
        if name == named[1] or not (_defines_template(code, name) and _defines_template(code, named[1])):
            return {}
    return {INSTANTIATE: kernel.template(kernel.field["entry"])}


def _defines_template(code: str, name: str) -> bool:
    return bool(name and re.search(rf"\btemplate\s*<[^;{{}}]*\b{re.escape(name)}\s*\(", code))


def syncs_grid(kernel: KernelText) -> bool:
    from kbake.backends.scanning.functions import waits_for_grid  # an idle build reads no declaration

    code = "\n".join(_codes(kernel))
    return "this_grid" in code and waits_for_grid(code, kernel.field["entry"].text())


def _codes(kernel: KernelText) -> Iterator[str]:
    """The text of each source that has a fixed path, without its comments."""
    for source in kernel.source_files:
        with suppress(KbakeError):  # it is too large, which the plan will say
            _, data = kernel.source_bytes(source, _MAX_SOURCE_BYTES) or ("", b"")
            yield re.sub(r"//.*|/\*(?s:.*?)\*/", " ", data.decode("utf-8-sig", errors="replace"))


def _kdb_key(job: Job) -> tuple[str, str] | None:
    """The instances of one template can have the same source, defines and options."""
    if not job.details:
        return None
    name, args = HIP.plain_kdb_key(job.sources[-1], job.defines, job.options, job.arch.processor)
    return name, f"{dict(job.details)[INSTANTIATE]} {args.lstrip()}"


def _is_integer(value: str) -> bool:
    """An assembler's symbol can hold nothing else."""
    return bool(re.fullmatch(r"-?([0-9]+|0[xX][0-9a-fA-F]+)", value))


HIP: Language = Language(
    "hip",
    (".hip", ".cpp"),
    read_details=template_to_instantiate,
    kdb_key=_kdb_key,
    syncs_grid=syncs_grid,
    outline=OUTLINE,
)
OPENCL = Language("opencl", (".cl",), outline=OUTLINE)
ASSEMBLY = Language("assembly", (".s",), takes_define=_is_integer, kdb_define_flag="-Wa,-defsym,")

BACK_END = BackEnd(
    module="kbake.backends.clang.toolchain",
    languages=(HIP, OPENCL, ASSEMBLY),
    vendors=("amd",),
    variables=(
        Variable("rocm", "the ROCm folder, or none; by default ROCM_PATH, /opt/rocm or a distribution's in /usr"),
        Variable("clang", "the compiler, or zig for the `toolchain` extra's"),
        Variable("lld", "the linker, in place of the compiler's own"),
        Variable("device_libs", "the folder of ROCm's device libraries, or none"),
        Variable("code_object_version", "4, 5 or 6; by default 5, and 6 for generic targets", ("4", "5", "6")),
    ),
    host_variables=("ROCM_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH"),
    packages=("ziglang",),
    decides_archs=True,
)
