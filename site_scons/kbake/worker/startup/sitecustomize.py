"""Runs a script of kbake's as a Python starts that has this folder on PYTHONPATH, and then that Python's own hook."""

import os
import sys


def _start():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        sys.modules[__name__] = this
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        script = os.environ.get("KBAKE_STARTUP")
        if script and sys.version_info >= (3, 8):
            with open(script, "rb") as file:
                exec(compile(file.read(), script, "exec"), {"__name__": "__main__", "__file__": script})


_start()
