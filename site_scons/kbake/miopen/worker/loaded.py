"""MIOpen, loaded into this process on a device that is stood in for."""

import ctypes
import os
import re
import sys
import tempfile
from contextlib import ExitStack

from kbake.miopen.problem import FORWARD, Problem, Tensor
from kbake.miopen.worker import embedded
from kbake.miopen.worker.convolution import FUNCTIONS, Convolution
from kbake.miopen.worker.log import Log
from kbake.miopen.worker.messages import BIAS, FIND, Answer, Description, Setup, SolverRun
from kbake.miopen.worker.placeholders import Placeholders
from kbake.miopen.worker.trace import Trace

_OLDEST = (3, 1)
_SOLVER_IDS = range(1, 500)
_SMALL_TENSOR = Tensor("FP32", "NCHW", (1, 1, 1, 1))
_SMALL_PROBLEM = Problem(FORWARD, _SMALL_TENSOR, _SMALL_TENSOR, _SMALL_TENSOR, (0, 0), (1, 1), (1, 1))


class LoadedMiopen:
    """A fault ends the process, with its cause as the last line on standard error."""

    def __init__(self, setup: Setup) -> None:
        home = tempfile.mkdtemp(dir=setup.scratch)
        self._setup = setup
        self._user_dbs = tempfile.mkdtemp(dir=home)
        os.environ |= {
            "HOME": home,
            "MIOPEN_CUSTOM_CACHE_DIR": home,
            "MIOPEN_USER_DB_PATH": self._user_dbs,
            "MIOPEN_SYSTEM_DB_PATH": setup.db_folder,
            "MIOPEN_LOG_LEVEL": "6",
            "MIOPEN_FIND_MODE": "NORMAL",  # which tries every solver
            "MIOPEN_COMPILE_PARALLEL_LEVEL": "1",
            "MIOPEN_DEBUG_DISABLE_SQL_WAL": "1",
        }
        self._log = Log()
        self._placeholders = Placeholders(home, setup.kdb)
        try:
            self._hip = ctypes.CDLL(setup.stand_in, ctypes.RTLD_GLOBAL)
            self._miopen = ctypes.CDLL(setup.library)
        except OSError as error:
            raise SystemExit(f"it cannot be loaded ({error})") from None
        target_id, num_cu, wave_size, lds_bytes = setup.device
        self._hip.kbake_set_device(target_id.encode(), num_cu, wave_size, ctypes.c_size_t(lds_bytes))
        self._version = self._checked_version()
        self._solver_ids: dict[str, int] = {}
        with ExitStack() as cleanup:
            for number in self._with_trace(cleanup).run(_SOLVER_IDS, with_buffers=False):
                if self._trace.solvers and not self._trace.solvers[-1].startswith("INVALID"):
                    self._solver_ids.setdefault(self._trace.solvers[-1], number)

    def describe(self) -> Description:
        """It also tries whether the library still logs all that is read here."""
        with ExitStack() as cleanup:
            self._with_trace(cleanup).find()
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
        has_sources = embedded.has_sources(self._miopen)
        headers = embedded.headers(self._miopen) if has_sources else {}
        texts = {name: content.decode("latin-1") for name, content in headers.items()}
        return Description(self._version, hip[1], tuple(self._solver_ids), has_sources, texts)

    def source(self, name: str) -> bytes:
        return embedded.source(self._miopen, name)

    def answer(self, problem: Problem) -> Answer:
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
        return tuple(dict.fromkeys(runs))

    def _runs(self, convolution: Convolution) -> list[SolverRun]:
        """Find shows which solvers apply. Each is then run alone, which shows whose each kernel is."""
        found = self._new_trace()
        offered = convolution.offered_solvers()
        convolution.find()
        names = [*found.solvers, *(name for name, number in self._solver_ids.items() if number in offered)]
        convolution.find_again()
        runs = []
        for name in (name for name in dict.fromkeys(names) if name in self._solver_ids):
            print(f"while it ran {name}", file=sys.stderr)  # which is shown after a crash
            trace, calls = self._new_trace(), self._hip.kbake_blas_calls()
            list(convolution.run([self._solver_ids[name]]))
            convolution.prepare(self._solver_ids[name])
            runs.append(trace.as_run(name, uses_blas=self._hip.kbake_blas_calls() != calls))
        for name in os.listdir(self._user_dbs):  # what Find has stored, which would grow with every problem
            os.unlink(os.path.join(self._user_dbs, name))
        rest = Trace(self._placeholders)
        rest.keys = {key: is_found for key, is_found in found.keys.items() if all(key not in run.keys for run in runs)}
        return [*runs, rest.as_run(FIND)] if rest.keys else runs

    def _with_trace(self, cleanup: ExitStack, problem: Problem = _SMALL_PROBLEM) -> Convolution:
        self._new_trace()
        return Convolution(self._miopen, problem, cleanup)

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
