"""The handles of streams. 0 is the default stream."""

import sys
from numbers import Integral

from kbake.model.errors import KbakeError, brief

LEGACY_STREAM = 1
"""The name that the array interface and DLPack have for NVIDIA's default stream."""


def stream_handle(stream: object) -> int:
    """The handle of PyTorch's, CuPy's or any other library's stream, or of a bare handle."""
    handle = stream
    for name in ("cuda_stream", "native_handle", "ptr", "value"):  # torch.cuda, torch.accelerator, CuPy and ctypes
        if hasattr(stream, name):
            handle = getattr(stream, name) or 0
            break
    else:
        if hasattr(stream, "__cuda_stream__"):
            _, handle = stream.__cuda_stream__()
    if isinstance(handle, int | Integral) and not isinstance(handle, bool) and 0 <= int(handle) < 1 << 64:
        return int(handle)
    raise KbakeError(f"stream={brief(stream)} is not a stream; give PyTorch's or CuPy's, or a handle as an integer")


def torch_stream(ordinal: int) -> int:
    torch = sys.modules["torch"]
    # PyTorch's own compiler calls this function. The public one makes a Stream, which takes as long as a launch.
    if quick := getattr(torch._C, "_cuda_getCurrentRawStream", None):
        return int(quick(ordinal))
    return int(torch.cuda.current_stream(ordinal).cuda_stream)


def cupy_stream(ordinal: int) -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr)


def ambient_stream(ordinal: int) -> int:
    """Chooses a stream for a launch whose arguments name no framework: the stream that PyTorch, or else CuPy, has been
    switched to.
    """
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and (stream := torch_stream(ordinal)):
        return stream
    return cupy_stream(ordinal) if sys.modules.get("cupy") else 0
