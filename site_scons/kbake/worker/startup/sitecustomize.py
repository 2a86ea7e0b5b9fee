"""Starts kbake's code in a Python that has this folder on PYTHONPATH, after that Python's own hook.

KBAKE_STARTUP lists what to start: the paths of scripts, and functions of kbake's as `module=function`.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _run_the_other_hook():  # type: () -> None
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


def _start(item):  # type: (str) -> None
    import importlib.util

    if item.endswith(".py"):
        with open(item, "rb") as file:
            exec(compile(file.read(), item, "exec"), {"__name__": "__main__", "__file__": item})
    elif sys.version_info >= (3, 11):  # noqa: UP036 - a program may use any Python
        if "kbake" not in sys.modules:  # its folder stays off the path, as it may be full of another Python's packages
            spec = importlib.util.spec_from_file_location("kbake", os.path.normpath(_HERE + "/../../__init__.py"))
            assert spec and spec.loader
            sys.modules["kbake"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["kbake"])
        module, function = item.split("=")
        getattr(importlib.import_module(module), function)()


try:
    _run_the_other_hook()
finally:
    for _item in os.environ.get("KBAKE_STARTUP", "").split(os.pathsep):
        if _item and sys.version_info >= (3, 8):
            _start(_item)
