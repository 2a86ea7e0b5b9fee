"""MIOpen, loaded into this process on a device that is stood in for."""

import ctypes
import os
import re
import sys
import tempfile
from contextlib import ExitStack
from functools import partial

from kbake.libraries.miopen import internals
from kbake.libraries.miopen.problem import (
    BACKWARD_WEIGHTS,
    FORWARD,
    BatchNormProblem,
    ConvolutionProblem,
    KernelKey,
    Problem,
    Tensor,
)
from kbake.libraries.miopen.use import BESIDE_THE_LIBRARY
from kbake.libraries.miopen.worker.batch_norm import run_batch_norm
from kbake.libraries.miopen.worker.convolution import FUNCTIONS, Convolution
from kbake.libraries.miopen.worker.descriptors import Descriptors
from kbake.libraries.miopen.worker.log import Log
from kbake.libraries.miopen.worker.messages import (
    BATCH_NORM,
    BIAS,
    FIND,
    LISTED,
    STEP,
    Answer,
    Description,
    Setup,
    SolverRun,
    miopen_variables,
)
from kbake.libraries.miopen.worker.placeholders import Placeholders
from kbake.libraries.miopen.worker.search import searched_runs
from kbake.libraries.miopen.worker.trace import Trace
from kbake.worker.child import run_in_fork

_OLDEST = (3, 1)
_SOLVER_IDS = range(1, 500)
# This solver reads 4, 3, 2 or 1 elements at a time: the first of those that divides the input's width. It keeps the
# choice in a static variable, so the first problem that it sees in a process decides its keys for all the others.
_FIRST_WIDTH_SOLVER, _FIRST_WIDTHS = "ConvOclBwdWrW53", (16, 15, 14, 13)


def _convolution(direction: str, width: int) -> ConvolutionProblem:
    """An ordinary one, with a window of 3 x 3."""
    image, weights = Tensor("FP32", "NCHW", (2, 64, width, width)), Tensor("FP32", "NCHW", (64, 64, 3, 3))
    return ConvolutionProblem(direction, image, weights, image, (1, 1), (1, 1), (1, 1))


_ORDINARY = _convolution(FORWARD, 56)


def _tell_step(name: str) -> None:
    """Prints what MIOpen is about to do. After a crash or a hang, the build shows the last of these lines."""
    print(STEP + name, file=sys.stderr)


class LoadedMiopen:
    """A fault ends the process, with its cause as the last line on standard error."""

    def __init__(self, setup: Setup) -> None:
        home = tempfile.mkdtemp(dir=setup.scratch)
        self._setup = setup
        self._user_dbs = tempfile.mkdtemp(dir=home)
        os.environ |= miopen_variables(setup, home, self._user_dbs)
        os.environ |= {"HOME": home, "MIOPEN_FIND_MODE": "NORMAL"}  # the mode that tries every solver
        self._log = Log()
        self._placeholders = Placeholders(home, setup.kdb)
        try:
            self._hip = ctypes.CDLL(setup.stand_in, ctypes.RTLD_GLOBAL)
            self._miopen = ctypes.CDLL(setup.library)
        except OSError as error:
            raise SystemExit(f"it cannot be loaded ({error})") from None
        target_id, num_cu, wave_size, lds_bytes, _ = setup.device
        self._hip.kbake_set_device(target_id.encode(), num_cu, wave_size, ctypes.c_size_t(lds_bytes))
        self._version = self._checked_version()
        self._is_warm = False
        self._solver_ids: dict[str, int] = {}
        with ExitStack() as cleanup:
            for number in self._with_trace(cleanup, _ORDINARY).run(_SOLVER_IDS, with_buffers=False):
                if self._trace.solvers and not self._trace.solvers[-1].startswith("INVALID"):
                    self._solver_ids.setdefault(self._trace.solvers[-1], number)

    def describe(self) -> Description:
        """It also tries whether the library still logs all that is read here."""
        with ExitStack() as cleanup:
            self._with_trace(cleanup, _ORDINARY).find()
        facts, trace = "\n".join(self._trace.facts), self._trace
        hip = re.search(r"HIP version ([0-9]+\.[0-9]+\.[0-9]+)", facts)
        shown = {
            "the device that it was told of": f"name: {self._setup.device.target_id}" in facts,
            "its version of HIP": hip,
            "the solvers that apply": trace.solvers and trace.solvers[0] in self._solver_ids,
            "the kernels that it looks up": trace.keys,
        }
        if lacking := [what for what, is_shown in shown.items() if not is_shown]:
            raise SystemExit(f"version {self._version} is not understood, as its log does not show {lacking[0]}")
        assert hip
        has_sources = internals.has_sources(self._miopen)
        headers = internals.headers(self._miopen) if has_sources else {}
        texts = {name: content.decode("latin-1") for name, content in headers.items()}
        assembly = next((key.name.removesuffix(".o") for key in trace.keys if key.name.endswith(".s.o")), "")
        folder = internals.db_folder(self._miopen) or BESIDE_THE_LIBRARY
        if folder == os.path.normpath(f"{os.path.realpath(self._setup.library)}/../{BESIDE_THE_LIBRARY}"):
            folder = BESIDE_THE_LIBRARY
        return Description(self._version, hip[1], tuple(self._solver_ids), has_sources, texts, folder, assembly)

    def source(self, name: str) -> bytes:
        return internals.source(self._miopen, name)

    def answer(self, problem: Problem) -> Answer:
        """It does not depend on what was asked before."""
        if isinstance(problem, KernelKey):
            return self._look_up(problem)
        if isinstance(problem, BatchNormProblem):
            return run_in_fork(partial(self._batch_norm, problem))
        if not self._is_warm:  # so that each copy need not read the DBs again
            self._answer(_ORDINARY)
            self._is_warm = True
        runs = run_in_fork(partial(self._answer, problem))
        is_plain = problem.strides == problem.dilations == (1, 1)
        if problem.direction == BACKWARD_WEIGHTS and is_plain and _FIRST_WIDTH_SOLVER in self._solver_ids:
            for width in _FIRST_WIDTHS:
                runs += run_in_fork(partial(self._answer_after, _convolution(BACKWARD_WEIGHTS, width), problem))
        if problem.is_searched:
            runs += run_in_fork(partial(self._search, problem, runs))
        return tuple(dict.fromkeys(runs))

    def _look_up(self, key: KernelKey) -> Answer:
        trace = self._new_trace()
        with ExitStack() as cleanup, Descriptors(self._miopen, cleanup).handle() as handle:
            internals.look_up(self._miopen, handle, self._setup.device.num_cu, *key)
        return (SolverRun(LISTED, "", "default", False, (key,), () if trace.is_in_kdb(key) else (0,)),)

    def _batch_norm(self, problem: BatchNormProblem) -> Answer:
        _tell_step(BATCH_NORM)
        trace = self._new_trace()
        self._hip.kbake_fill_unused_memory(1 + self._setup.attempt)
        with ExitStack() as cleanup:
            run_batch_norm(Descriptors(self._miopen, cleanup), problem)
        return (trace.as_run(BATCH_NORM),) if trace.keys else ()

    def _search(self, problem: ConvolutionProblem, plain: list[SolverRun]) -> list[SolverRun]:
        _tell_step("its search")
        with ExitStack() as cleanup:
            self._with_trace(cleanup, problem).find(searches=True)
        self._forget_results()
        return list(searched_runs(self._trace, plain))

    def _answer(self, problem: ConvolutionProblem) -> list[SolverRun]:
        _tell_step("its first calls")
        with ExitStack() as cleanup:
            convolution = self._with_trace(cleanup, problem)
            runs = self._runs(convolution)
            if problem.x.type == "FP16" and self._setup.device.target_id.startswith("gfx90a"):
                convolution.switch_fp16_rounding()
                runs += self._runs(convolution)
            if problem.has_bias:
                trace = self._new_trace()
                convolution.run_bias()
                runs.append(trace.as_run(BIAS))
        return runs

    def _answer_after(self, first: ConvolutionProblem, problem: ConvolutionProblem) -> list[SolverRun]:
        """What the solver that remembers a width does in a program which has begun with another problem."""
        with ExitStack() as cleanup:
            self._with_trace(cleanup, first).prepare(self._solver_ids[_FIRST_WIDTH_SOLVER])
            convolution = self._with_trace(cleanup, problem)
            applies = _FIRST_WIDTH_SOLVER in self._find(convolution).solvers
            return [self._run(convolution, _FIRST_WIDTH_SOLVER)] if applies else []

    def _runs(self, convolution: Convolution) -> list[SolverRun]:
        """Find shows which solvers apply. Each is then run alone, which shows whose each kernel is."""
        offered = convolution.offered_solvers()
        found = self._find(convolution)
        names = [*found.solvers, *(name for name, number in self._solver_ids.items() if number in offered)]
        runs = [self._run(convolution, name) for name in dict.fromkeys(names) if name in self._solver_ids]
        rest = Trace(self._placeholders)
        rest.keys = {key: is_found for key, is_found in found.keys.items() if all(key not in run.keys for run in runs)}
        return [*runs, rest.as_run(FIND)] if rest.keys else runs

    def _find(self, convolution: Convolution) -> Trace:
        _tell_step("Find")
        trace = self._new_trace()
        convolution.find()
        convolution.find_again()
        self._forget_results()
        return trace

    def _forget_results(self) -> None:
        """Removes what Find has stored. From ROCm 7.2 on, a folder there holds locks."""
        for entry in os.scandir(self._user_dbs):
            if not entry.is_dir():
                os.unlink(entry.path)

    def _run(self, convolution: Convolution, solver: str) -> SolverRun:
        _tell_step(solver)
        trace, calls = self._new_trace(), self._hip.kbake_blas_calls()
        list(convolution.run([self._solver_ids[solver]]))
        convolution.prepare(self._solver_ids[solver])
        return trace.as_run(solver, uses_blas=self._hip.kbake_blas_calls() != calls)

    def _with_trace(self, cleanup: ExitStack, problem: ConvolutionProblem) -> Convolution:
        self._new_trace()
        return Convolution(Descriptors(self._miopen, cleanup), problem)

    def _new_trace(self) -> Trace:
        self._trace = Trace(self._placeholders)
        self._log.listener = self._trace.read
        return self._trace

    def _checked_version(self) -> str:
        if not hasattr(self._miopen, "miopenGetVersion"):
            raise SystemExit("it is not MIOpen, as it has no function miopenGetVersion")
        parts = [ctypes.c_size_t() for _ in range(3)]
        self._miopen.miopenGetVersion(*map(ctypes.byref, parts))
        numbers = tuple(part.value for part in parts)
        version = ".".join(map(str, numbers))
        if numbers < _OLDEST:
            raise SystemExit(f"version {version} is too old; the oldest that can be asked is 3.1, of ROCm 6.1")
        if lacking := [name for name in FUNCTIONS if not hasattr(self._miopen, name)]:
            raise SystemExit(f"version {version} is not understood, as it has no function {lacking[0]}")
        return version
