"""Checks a compiled object against its target, whichever back end made it."""

from kbake.backends.cubin import read_cubin
from kbake.backends.elf import read_object
from kbake.model.errors import KbakeError
from kbake.model.object_info import ObjectInfo
from kbake.model.target import TargetId


def check_object(code: bytes, arch: TargetId, version: int | None = None, *, exact: bool = True) -> ObjectInfo:
    """`version` is the code object version that an AMD object must have.

    Unless `exact`, the object may have another target, if that runs on every GPU that `arch` does.
    """
    if arch.capability:
        target, info = read_cubin(code)
        fits = target.processor == arch.processor.removesuffix("f")  # a cubin does not record that suffix
        # 9.0 is the only revision of its generation.
        fits = fits or (not exact and (target.processor, arch.processor) == ("sm_90a", "sm_90"))
    else:
        target, found_version, info = read_object(code)
        fits = target == arch if exact else target.processor == arch.processor and target.features_fit(arch)
        if fits and version and found_version != version:
            raise KbakeError(f"the object has version {found_version}, not {version}; use code_object_version=")
    if not fits:
        raise KbakeError(f"the object is for {target}, not {arch}; remove the option that sets this")
    if not info.entries:
        raise KbakeError("the object has no entry point; the source must define a kernel")
    return info
