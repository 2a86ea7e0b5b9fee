"""The user's Python file, which makes a problem's data and each kernel's arguments."""

import os
import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from kbake.model.errors import KbakeError, brief
from kbake.model.solution import Kernel, Solution
from kbake.tune.outcome import Problem

Array = NDArray[Any]
"""The script chooses its element type."""

WORKSPACE = "workspace"
_REQUIRED = ("inputs", "reference", "arguments")
_TOLERANCES = {"float16": 2e-3, "float32": 1e-4, "complex64": 1e-4, "float64": 1e-10, "complex128": 1e-10}


class Case(NamedTuple):
    """One problem's data, on the host."""

    problem: Problem
    inputs: dict[str, Array]
    expected: dict[str, Array]
    allowed: dict[str, float]
    """For each output, how far an element may be off."""


class Script:
    def __init__(self, path: str) -> None:
        self._path = path
        sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
        with self._blamed():
            self._names = runpy.run_path(path)
        if missing := [name for name in _REQUIRED if not callable(self._names.get(name))]:
            raise KbakeError(f"{path}: no function {missing[0]}(); a tuning script defines {', '.join(_REQUIRED)}")

    def case(self, problem: Problem) -> Case:
        with self._blamed():
            inputs = _arrays("inputs", self._names["inputs"](dict(problem)))
            # It gets copies, so that it can work in place as a kernel does.
            copies = {name: array.copy() for name, array in inputs.items()}
            expected = _arrays("reference", self._names["reference"](dict(problem), copies))
            if not expected:
                raise KbakeError("reference() returned no output, so nothing could be checked")
            allowed = {}
            for name, array in expected.items():
                if not numpy.isfinite(array).all():
                    raise KbakeError(f"the reference's {name!r} is not finite for {problem}; use smaller inputs")
                if name in inputs and (inputs[name].shape, inputs[name].dtype) != (array.shape, array.dtype):
                    raise KbakeError(f"{name!r} is an input and an output; give both the same shape and dtype")
                own = self._names.get("tolerance")
                share = float(own(dict(problem))) if own else _TOLERANCES.get(array.dtype.name, 0.0)
                allowed[name] = share and share * float(abs(array).max(initial=0))
        return Case(problem, inputs, expected, allowed)

    def arguments(self, case: Case, solution: Solution, kernel: Kernel, addresses: Mapping[str, int]) -> list[object]:
        pointers = {name: numpy.uint64(address) for name, address in addresses.items()}
        with self._blamed():
            arguments = list(self._names["arguments"](dict(case.problem), solution, kernel, pointers))
            for argument in arguments:
                if not isinstance(argument, numpy.generic):
                    raise KbakeError(
                        f"arguments() returned {brief(argument)}, whose size is unknown; "
                        "give one of the buffers, or a NumPy scalar such as numpy.int32(n)"
                    )
        return arguments

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except KbakeError as error:
            raise KbakeError(f"{self._path}: {error}") from None
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f":{frame.lineno}" for frame in frames if frame.filename == self._path]
            raise KbakeError(f"{self._path}{''.join(lines[-1:])}: {type(error).__name__}: {error}") from None


def _arrays(function: str, returned: object) -> dict[str, Array]:
    if not isinstance(returned, Mapping) or not all(
        isinstance(array, numpy.ndarray) and array.dtype.kind in "biufc" for array in returned.values()
    ):
        raise KbakeError(f"{function}() returned {brief(returned)}; return a dict of NumPy arrays of numbers")
    if WORKSPACE in returned:
        raise KbakeError(f"{function}() names a buffer {WORKSPACE!r}, which the tuner provides; rename it")
    return {name: numpy.ascontiguousarray(array) for name, array in returned.items()}
