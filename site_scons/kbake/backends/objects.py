"""Checks a compiled object against its target, whichever back end made it."""

import re

from kbake.backends.cubin import read_cubin
from kbake.backends.elf import CodeObject, read_object
from kbake.model.errors import KbakeError
from kbake.model.object_info import ObjectInfo
from kbake.model.target import TargetId

_ELF_MACHINE = slice(18, 20)
_EM_CUDA = (190).to_bytes(2, "little")
_EM_AMDGPU = (224).to_bytes(2, "little")
_PTX_HEADER_BYTES = 8192


def check_object(code: bytes, arch: TargetId, version: int | None = None, *, exact: bool = True) -> ObjectInfo:
    """`version` is the code object version that an AMD object must have.

    Unless `exact`, the object may have another target, if that runs on every GPU that `arch` does.
    """
    if arch.capability:
        target, info = read_cubin(code)
        is_equal = target.processor == arch.processor.removesuffix("f")  # a cubin does not record that suffix
        # 9.0 is the only revision of its generation.
        fits = is_equal or (not exact and (target.processor, arch.processor) == ("sm_90a", "sm_90"))
    else:
        target, found_version, info = read_object(code)
        is_equal = target == arch
        fits = is_equal or (not exact and target.processor == arch.processor and target.features_fit(arch))
        if fits and version and found_version != version:
            raise KbakeError(f"the object has version {found_version}, not {version}; use code_object_version=")
    if not fits:
        raise KbakeError(f"the object is for {target}, not {arch}; remove the option that sets this")
    if not info.entries:
        raise KbakeError("the object has no entry point; the source must define a kernel")
    return info._replace(other_target=not is_equal)


def read_any(code: bytes) -> CodeObject:
    """An object of either vendor. A cubin has no code object version, and is given 0."""
    if code[_ELF_MACHINE] == _EM_CUDA:
        target, info = read_cubin(code)
        return CodeObject(target, 0, info)
    return read_object(code)


def check_prebuilt(code: bytes, arch: TargetId, newest_version: int = 0) -> ObjectInfo:
    """Nobody chose its target for this build, so it need only run on every device that the arch serves."""
    if re.search(rb"(?m)^\s*\.target\s+sm_", code[:_PTX_HEADER_BYTES]):
        raise KbakeError(
            "the file is PTX, which a driver would compile at run time; give the cubin that ptxas makes of it"
        )
    if arch.capability and code[_ELF_MACHINE] != _EM_AMDGPU:
        read_cubin(code)  # so that a file that is neither vendor's is refused as no cubin
    target, version, info = read_any(code)
    if 0 < version < 4:
        raise KbakeError(f"the object has version {version}, which cannot state a target ID; use 4 or later")
    if not target.serves(arch):
        raise KbakeError(
            f"the object is for {target}, not {arch}; build arch={target}, or choose the object with "
            "${arch.name} in `source`, or narrow the solver's `applies`"
        )
    if 0 < newest_version < version:
        raise KbakeError(f"the object has version {version}; raise or drop code_object_version={newest_version}")
    if not info.entries:
        raise KbakeError("the object has no entry point; give one that defines a kernel")
    return info._replace(prebuilt=True)
