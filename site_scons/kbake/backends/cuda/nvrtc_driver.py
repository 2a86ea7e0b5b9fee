"""A script that runs NVRTC once, so that a compile can be timed out, and can crash, like any other.

    nvrtc_driver.py LIBRARY_FOLDER about
    nvrtc_driver.py LIBRARY_FOLDER compile CUBIN SOURCE OPTION...
    nvrtc_driver.py LIBRARY_FOLDER preprocess HEADER_LIST SOURCE OPTION...

A SOURCE of `-` is the standard input. Preprocessed text goes to the standard output. The option --instantiate=NAME
names a kernel template's instance to make.
"""

import ctypes
import os
import sys

# NVRTC has no documented way to preprocess. These reach its front end: print the text, and list the headers.
_PREPROCESS = ("-Xcudafe=-P", "-Xcudafe=-H")
_INSTANTIATE = "--instantiate="


def load(folder: str) -> ctypes.CDLL:
    for name in os.listdir(folder):
        if name.startswith("libnvrtc-builtins.so."):  # NVRTC asks for it by its bare name
            ctypes.CDLL(f"{folder}/{name}")
    return ctypes.CDLL(f"{folder}/libnvrtc.so.13")


def about(nvrtc: ctypes.CDLL) -> None:
    major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    nvrtc.nvrtcGetNumSupportedArchs(ctypes.byref(count))
    archs = (ctypes.c_int * count.value)()
    nvrtc.nvrtcGetSupportedArchs(archs)
    print(f"{major.value}.{minor.value}", *archs)


def run(nvrtc: ctypes.CDLL, source: str, options: list[str]) -> tuple[int, bytes, bytes]:
    """The status, the log and the cubin."""
    with open(0 if source == "-" else source, "rb") as file:
        text = file.read().removeprefix(b"\xef\xbb\xbf")
    if source.startswith("/"):  # NVRTC has no option to keep this machine's folders out of `__FILE__`
        text = b'#line 1 "%b"\n' % os.fsencode(os.path.basename(source)) + text
    program = ctypes.c_void_p()
    name = b"<stdin>" if source == "-" else os.fsencode(source)
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, name, 0, None, None)
    for option in options:
        if option.startswith(_INSTANTIATE):
            nvrtc.nvrtcAddNameExpression(program, os.fsencode(option.removeprefix(_INSTANTIATE)))
    # Where there is a GPU driver, NVRTC would keep a cache of its own in the user's home.
    words = [os.fsencode(option) for option in (*options, "--no-cache") if not option.startswith(_INSTANTIATE)]
    status = nvrtc.nvrtcCompileProgram(program, len(words), (ctypes.c_char_p * len(words))(*words))

    def fetch(what: str) -> bytes:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{what}"](program, buffer)
        return buffer.raw

    return status, fetch("ProgramLog").rstrip(b"\0"), fetch("CUBIN")


def main(folder: str, action: str, output: str = "", source: str = "", *options: str) -> int:
    nvrtc = load(folder)
    if action == "about":
        about(nvrtc)
        return 0
    with open(os.dup(2), "wb") as errors, open(output, "wb") as file:
        if action == "preprocess":
            os.dup2(file.fileno(), 2)
            # Having made no code, it reports failure either way. A real error shows in the log.
            _, log, _ = run(nvrtc, source, [*options, *_PREPROCESS])
            failed = b"error:" in log or b"error detected" in log or b"errors detected" in log
            if not failed and not os.fstat(2).st_size:
                failed, log = True, log + b"this release of NVRTC does not list its headers; name nvcc with nvcc=\n"
        else:
            status, log, cubin = run(nvrtc, source, list(options))
            failed = bool(status)
            file.write(cubin)
        errors.write(log)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
