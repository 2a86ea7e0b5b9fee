"""Calls of MIOpen's own C++ functions, which only some builds export."""

import ctypes
import os

_SOURCE = "_ZN6miopen12GetKernelSrcERKNSt10filesystem7__cxx114pathE"
_HEADER = "_ZN6miopen12GetKernelIncERKNSt10filesystem7__cxx114pathE"
_HEADER_LIST = "_ZN6miopen16GetKernelIncListB5cxx11Ev"
_DB_FOLDER = "_ZN6miopen15GetSystemDbPathB5cxx11Ev"
_TARGET = "_ZNK6miopen6Handle19GetTargetPropertiesEv"
_LOAD_BINARY = (
    "_ZN6miopen10LoadBinaryERKNS_16TargetPropertiesEmRKNSt10filesystem7__cxx114pathE"
    "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
)
_BARE_FILE_NAME = 3
_LONGEST_INLINE_TEXT = 15


class _Path(ctypes.Structure):
    """A std::filesystem::path of libstdc++, which those names state to be its ABI. It starts with a std::string."""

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
    return _content(miopen, _SOURCE, _path(name))


def db_folder(miopen: ctypes.CDLL) -> str:
    """Where it looks for the system's DBs; empty if it does not tell. From now on it ignores MIOPEN_SYSTEM_DB_PATH."""
    if not hasattr(miopen, _DB_FOLDER):
        return ""
    call = miopen[_DB_FOLDER]
    call.restype = _Path
    path = call()
    return os.fsdecode(path.text if path.length > _LONGEST_INLINE_TEXT else bytes(path.capacity)[: path.length])


def look_up(miopen: ctypes.CDLL, handle: ctypes.c_void_p, num_cu: int, name: str, args: str) -> bool:
    """Has it load a kernel from its kernel DBs. Tells whether this build can be made to."""
    if not (hasattr(miopen, _TARGET) and hasattr(miopen, _LOAD_BINARY)):
        return False
    target, load = miopen[_TARGET], miopen[_LOAD_BINARY]
    target.restype, load.restype = ctypes.c_void_p, _Path  # which has room for the vector that it returns
    texts = (ctypes.byref(_path(each)) for each in (name.removesuffix(".o"), args))
    load(ctypes.c_void_p(target(handle)), ctypes.c_size_t(num_cu), *texts)
    return True


def headers(miopen: ctypes.CDLL) -> dict[str, bytes]:
    listing = miopen[_HEADER_LIST]
    listing.restype = ctypes.POINTER(ctypes.c_void_p)  # a vector of pointers: its start, and its end
    start, end = listing()[:2]
    paths = ctypes.cast(start, ctypes.POINTER(ctypes.POINTER(_Path)))
    count = (end - start) // ctypes.sizeof(ctypes.c_void_p)
    return {each.contents.text.decode(): _content(miopen, _HEADER, each.contents) for each in paths[:count]}


def _path(name: str) -> _Path:
    text = name.encode()
    return _Path(text, len(text), (len(text), 0), _BARE_FILE_NAME)


def _content(miopen: ctypes.CDLL, function: str, path: _Path) -> bytes:
    call = miopen[function]
    call.restype = _StringView
    view = call(ctypes.byref(path))
    return ctypes.string_at(view.text, view.length)
