"""The kernel sources and headers that are compiled into MIOpen."""

import ctypes

# The C++ functions miopen::GetKernelSrc, GetKernelInc and GetKernelIncList. Only some builds export them.
_SOURCE = "_ZN6miopen12GetKernelSrcERKNSt10filesystem7__cxx114pathE"
_HEADER = "_ZN6miopen12GetKernelIncERKNSt10filesystem7__cxx114pathE"
_HEADER_LIST = "_ZN6miopen16GetKernelIncListB5cxx11Ev"
_BARE_FILE_NAME = 3


class _Path(ctypes.Structure):
    """A std::filesystem::path of libstdc++, which those names state to be its ABI."""

    _fields_ = (
        ("text", ctypes.c_char_p),
        ("length", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t * 2),
        ("kind", ctypes.c_size_t),
    )


class _StringView(ctypes.Structure):
    _fields_ = (("length", ctypes.c_size_t), ("text", ctypes.c_void_p))


def has_sources(miopen: ctypes.CDLL) -> bool:
    return all(hasattr(miopen, name) for name in (_SOURCE, _HEADER, _HEADER_LIST))


def source(miopen: ctypes.CDLL, name: str) -> bytes:
    """If the library has no such source, it ends the process."""
    text = name.encode()
    return _content(miopen, _SOURCE, _Path(text, len(text), (len(text), 0), _BARE_FILE_NAME))


def headers(miopen: ctypes.CDLL) -> dict[str, bytes]:
    listing = miopen[_HEADER_LIST]
    listing.restype = ctypes.POINTER(ctypes.c_void_p)  # a vector of pointers: its start, and its end
    start, end = listing()[:2]
    paths = ctypes.cast(start, ctypes.POINTER(ctypes.POINTER(_Path)))
    count = (end - start) // ctypes.sizeof(ctypes.c_void_p)
    return {each.contents.text.decode(): _content(miopen, _HEADER, each.contents) for each in paths[:count]}


def _content(miopen: ctypes.CDLL, function: str, path: _Path) -> bytes:
    call = miopen[function]
    call.restype = _StringView
    view = call(ctypes.byref(path))
    return ctypes.string_at(view.text, view.length)
