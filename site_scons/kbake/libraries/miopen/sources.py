"""The files that a compiler needs in order to build a library's kernels, by their names."""

from collections.abc import Iterable

from kbake.libraries.miopen.answers import RememberedLibrary
from kbake.libraries.miopen.key_jobs import HIPRTC_HEADER, PLAIN_LOADS_HEADER

_REMOVED_INTRINSIC = b'"llvm.amdgcn.buffer.load.'
_PLAIN_LOADS = b"""\
/* LLVM 19 removed the intrinsics for buffer loads and stores that MIOpen's static implicit GEMM kernels call.
 * This is the switch with which MIOpen itself builds them for gfx103x, where they use plain loads and stores. */
#if __clang_major__ >= 19
#undef CK_USE_AMD_BUFFER_ADDRESSING
#define CK_USE_AMD_BUFFER_ADDRESSING 0
#endif
"""


def source_files(library: RememberedLibrary, sources: Iterable[str], hiprtc_header: bytes) -> dict[str, bytes]:
    """All its headers, and those of the sources that it gives."""
    files = {name: text.encode("latin-1") for name, text in library.description.headers.items()}
    if any(_REMOVED_INTRINSIC in content for content in files.values()):
        files[PLAIN_LOADS_HEADER] = _PLAIN_LOADS
    if hiprtc_header:
        files[HIPRTC_HEADER] = hiprtc_header
    names = sorted(name for name in sources if not name.endswith(".mlir"))
    return files | {name: content for name in names if (content := library.source(name))}
