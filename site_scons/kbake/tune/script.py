"""The user's Python file, which makes a problem's data and its right result."""

import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from kbake.archive.solution import Solution
from kbake.launch.launcher import Launcher
from kbake.model.arguments import WORKSPACE
from kbake.model.errors import KbakeError, brief, suggest
from kbake.model.kernel import KernelArgument
from kbake.tune.outcome import Problem

Array = NDArray[Any]
"""The script chooses its element type."""

_REQUIRED = ("inputs", "reference")
_TOLERANCES = {"float16": 2e-3, "float32": 1e-4, "complex64": 1e-4, "float64": 1e-10, "complex128": 1e-10}


class Case(NamedTuple):
    """One problem's data, on the host."""

    problem: Problem
    inputs: dict[str, Array]
    scalars: dict[str, object]
    """The inputs that are passed by value."""
    expected: dict[str, Array]
    allowed: dict[str, float]
    """It holds, for each output, how far an element may be off."""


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
            made = self._names["inputs"](dict(problem))
            scalars: dict[str, object] = {}
            if isinstance(made, Mapping):
                scalars = {name: value for name, value in made.items() if isinstance(value, Real | bytes)}
                made = {name: value for name, value in made.items() if name not in scalars}
            inputs = _arrays("inputs", made)
            # It gets copies, so that it can work in place as a kernel does.
            copies = {name: array.copy() for name, array in inputs.items()}
            expected = _arrays("reference", self._names["reference"](dict(problem), copies | scalars))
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
        return Case(problem, inputs, scalars, expected, allowed)

    def launch(self, case: Case, solution: Solution, addresses: Mapping[str, int]) -> Callable[[], None]:
        """Launches the solution once, and gives a function that does so again. `addresses` includes the workspace's."""
        with self._blamed():
            if callable(self._names.get("arguments")):
                solution, values = self._with_own_arguments(case, solution, addresses)
            else:
                values = _declared_values(case, solution, addresses)
        return Launcher(solution).launch_repeatably(values, addresses[WORKSPACE])

    def _with_own_arguments(
        self, case: Case, solution: Solution, addresses: Mapping[str, int]
    ) -> tuple[Solution, dict[str, object]]:
        """Each value that the script's arguments() returns is passed as its bytes, in place of any declared `args`."""
        pointers = {name: numpy.uint64(address) for name, address in addresses.items()}
        values: dict[str, object] = {}
        kernels = []
        for kernel in solution.kernels:
            args: list[KernelArgument] = []
            for value in self._names["arguments"](dict(case.problem), solution, kernel, dict(pointers)):
                if not isinstance(value, numpy.generic):
                    raise KbakeError(
                        f"arguments() returned {brief(value)}, whose size is unknown; "
                        "give one of the buffers, or a NumPy scalar such as numpy.int32(n)"
                    )
                values[name := str(len(values))] = value.tobytes()
                args.append(KernelArgument(name, "caller", "bytes", 0, value.nbytes, 1, None, parameter=len(args)))
            if len(args) < (count := len({arg.parameter for arg in kernel.args or ()})):
                raise KbakeError(f"arguments() returned {len(args)} values, and {kernel.entry} takes {count}")
            kernels.append(replace(kernel, args=tuple(args)))
        return replace(solution, kernels=tuple(kernels)), values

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


def _declared_values(case: Case, solution: Solution, addresses: Mapping[str, int]) -> dict[str, object]:
    """The value of each of the solver's `arguments`, which is the input or output of that name."""
    if any(kernel.args is None for kernel in solution.kernels):
        raise KbakeError(f"{solution.solver} does not say what its kernels take; declare `args`, or define arguments()")
    for arg in (arg for kernel in solution.kernels for arg in kernel.args or () if arg.source == "caller"):
        if arg.name not in (addresses if arg.type == "pointer" else case.scalars):
            wanted = "array" if arg.type == "pointer" else "number"
            remedy = "return it from inputs(), or an output from reference()"
            raise KbakeError(f"the solver takes the {wanted} {arg.name!r}; {remedy}")
    for name in case.expected:
        if name not in solution.arguments:
            raise KbakeError(f"the output {name!r} is no argument; {suggest(name, solution.arguments)}")
    return {name: value for name, value in {**addresses, **case.scalars}.items() if name in solution.arguments}


def _arrays(function: str, returned: object) -> dict[str, Array]:
    if not isinstance(returned, Mapping) or not all(
        isinstance(array, numpy.ndarray) and array.dtype.kind in "biufc" for array in returned.values()
    ):
        raise KbakeError(f"{function}() returned {brief(returned)}; return a dict of NumPy arrays of numbers")
    if WORKSPACE in returned:
        raise KbakeError(f"{function}() names a buffer {WORKSPACE!r}, which the tuner provides; rename it")
    return {name: numpy.ascontiguousarray(array) for name, array in returned.items()}
