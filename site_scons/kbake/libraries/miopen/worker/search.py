"""The kernels that MIOpen's own tuning asks for."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from kbake.libraries.miopen.problem import KernelKey
from kbake.libraries.miopen.worker.messages import SEARCHED, SolverRun
from kbake.libraries.miopen.worker.trace import Trace


def searched_runs(trace: Trace, plain: Sequence[SolverRun]) -> Iterator[SolverRun]:
    """`plain` are the runs without a search.

    Any config may win, and a program's later runs ask for the winner with some defines repeated. No call makes MIOpen
    do that for each config, so they are repeated here as in the solver's plain run.
    """
    for solver, found in sorted(trace.searches.items()):
        known = {key for run in plain if run.solver == solver for key in run.keys}
        repeats = set(filter(None, (_repeated(first.args, second.args) for first, second in permutations(known, 2))))
        later = {KernelKey(name, args.replace(each, f"{each} {each}", 1)) for name, args in found for each in repeats}
        keys = sorted((found | later) - known)
        missing = tuple(number for number, key in enumerate(keys) if not trace.is_in_kdb(key))
        yield SolverRun(solver, "", SEARCHED, False, tuple(keys), missing)


def _repeated(once: str, twice: str) -> str:
    """The options in a row that the second has twice; empty if it differs in any other way."""
    short, long = once.split(" "), twice.split(" ")
    count = len(long) - len(short)
    starts = range(len(short) - count + 1) if count > 0 else ()
    return next((" ".join(short[at : at + count]) for at in starts if short[: at + count] + short[at:] == long), "")
