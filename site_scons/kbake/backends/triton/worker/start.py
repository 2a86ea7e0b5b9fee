"""The script of a Triton worker.

start.py                                                prints which Triton this Python has
start.py VARIABLES-AS-JSON --processors PROCESSOR...    prints those that it compiles for
start.py VARIABLES-AS-JSON PROCESSOR GPU SOURCE FOLDER... answers each request on standard input
start.py VARIABLES-AS-JSON --ir PROCESSOR               does so for recorded IR
start.py VARIABLES-AS-JSON --describe PROCESSOR GPU SOURCE  prints a first declaration for each kernel
"""

import importlib.util
import json
import os
import sys

# These would make Triton use a cache of the user's, or leave the compile out.
_UNSET = ("TRITON_CACHE_MANAGER", "TRITON_REMOTE_CACHE_BACKEND", "TRITON_KERNEL_OVERRIDE", "TRITON_INTERPRET")


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036 - triton= may name any Python
        sys.exit("error: it is older than Python 3.11")
    if os.environ.get("PYTHONHASHSEED") != "0":
        # Otherwise a set of names, in a kernel's module or in Triton, would have another order in each process.
        os.execve(sys.executable, [sys.executable, "-P", *sys.argv], {**os.environ, "PYTHONHASHSEED": "0"})
    if not sys.flags.safe_path:
        del sys.path[0]
    if not importlib.util.find_spec("triton"):
        sys.exit("error: it has no Triton")
    os.environ |= json.loads(sys.argv[1]) if sys.argv[1:] else {}
    for name in _UNSET:
        os.environ.pop(name, None)
    os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")
    _import_kbake()
    importlib.import_module("kbake.backends.triton.worker.serve").main(sys.argv[2:])


def _import_kbake() -> None:
    """The folder that holds kbake must stay off the path: it may be full of another Python's packages."""
    spec = importlib.util.spec_from_file_location("kbake", os.path.abspath(f"{__file__}/../../../../__init__.py"))
    assert spec and spec.loader
    sys.modules["kbake"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["kbake"])


if __name__ == "__main__":
    main()
