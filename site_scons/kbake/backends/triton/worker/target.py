"""Makes Triton compile for a named GPU, whichever the machine has."""

import importlib
import os
import sys
import warnings

import triton

from kbake.backends.triton.messages import Installation
from kbake.worker.observer import import_settings
from kbake.worker.stand_in import StandIn


def installation() -> Installation:
    python_version = "{}.{}".format(*sys.version_info)
    return Installation(triton.__version__, os.path.dirname(triton.__file__), python_version, tuple(import_settings()))


def import_code_generator() -> None:
    """Triton imports it when it first compiles, which would cost each fork a tenth of a second."""
    importlib.import_module("triton.compiler.code_generator")


def prepare(stand_in: StandIn) -> None:
    """Puts the stand-in in place, and does what Triton would do once in each process, so that no fork has to."""
    triton.runtime.driver.set_active(stand_in.driver())
    # Triton would hash hundreds of megabytes of its own files, to name an entry in a cache that is thrown away.
    triton.runtime.cache.triton_key = lambda: ""
    backend = triton.compiler.make_backend(stand_in.target)
    with warnings.catch_warnings(action="ignore"):  # notices of future defaults, which each worker would repeat
        backend.parse_options({}).hash()
    backend.hash()
