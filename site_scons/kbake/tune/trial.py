"""One candidate on the device: checked first, then timed."""

from collections.abc import Callable, Mapping
from math import ceil
from statistics import median

import numpy

from kbake.archive.solution import Solution
from kbake.model.arguments import WORKSPACE
from kbake.tune.gpu import Gpu
from kbake.tune.outcome import Outcome
from kbake.tune.script import Case, Script

_POISON = 0xFF  # as any float, a NaN
_GUARD_BYTES = 4096
_WARM_UP_MS = 10
_SAMPLE_MS = 0.5  # far above an event's resolution
_MOST_RUNS = 200
_BUDGET_MS = 150
_FEWEST_SAMPLES, _MOST_SAMPLES = 5, 15


def try_candidate(gpu: Gpu, script: Script, case: Case, solution: Solution) -> Outcome:
    """Every buffer is made anew, so no candidate can live off, or spoil, another's work.

    An error of the device is raised, and leaves it unusable to this process.
    """
    sizes = {name: array.nbytes for name, array in (case.inputs | case.expected).items()}
    if solution.workspace_bytes:
        sizes[WORKSPACE] = solution.workspace_bytes
    addresses = {name: gpu.allocate(size + _GUARD_BYTES, _POISON) for name, size in sizes.items()}
    for name, array in case.inputs.items():
        gpu.upload(addresses[name], array)
    launch = script.launch(case, solution, {WORKSPACE: 0, **addresses})
    fault = _overrun(gpu, addresses, sizes) or _mismatch(gpu, addresses, case)
    outcome = Outcome("wrong", detail=fault) if fault else Outcome("ok", _time(gpu, launch))
    for address in addresses.values():
        gpu.free(address)
    return outcome


def _overrun(gpu: Gpu, addresses: Mapping[str, int], sizes: Mapping[str, int]) -> str | None:
    guard = numpy.empty(_GUARD_BYTES, numpy.uint8)
    for name, address in addresses.items():
        gpu.download(address + sizes[name], guard)
        if (guard != _POISON).any():
            return f"it writes past the end of {name}"
    return None


def _mismatch(gpu: Gpu, addresses: Mapping[str, int], case: Case) -> str | None:
    for name, expected in case.expected.items():
        found = numpy.empty_like(expected)
        gpu.download(addresses[name], found)
        if allowed := case.allowed[name]:
            with numpy.errstate(all="ignore"):
                wide = numpy.promote_types(found.dtype, numpy.float32)
                right = abs(numpy.subtract(found, expected, dtype=wide)) <= allowed
        else:
            right = found == expected
        if not right.all():
            where = numpy.unravel_index(right.argmin(), right.shape)
            return (
                f"{name}[{', '.join(map(str, where))}] is {found[where]:.6g}, not {expected[where]:.6g}; "
                f"{right.size - numpy.count_nonzero(right):,} of {right.size:,} elements are off"
            )
    return None


def _time(gpu: Gpu, launch: Callable[[], None]) -> float:
    def runs_in(span_ms: float, run_ms: float) -> int:
        return min(_MOST_RUNS, ceil(span_ms / max(run_ms, 1e-6)))

    estimate = gpu.time(launch, runs_in(_WARM_UP_MS, gpu.time(launch, 1)))
    samples = max(_FEWEST_SAMPLES, min(_MOST_SAMPLES, runs_in(_BUDGET_MS, estimate)))
    return median(gpu.time(launch, runs_in(_SAMPLE_MS, estimate)) for _ in range(samples))
