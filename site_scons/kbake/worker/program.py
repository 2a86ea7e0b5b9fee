"""Puts a stand-in GPU into each Python process of a program that a build runs. Its parent is `execute/programs.py`."""

import atexit
import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple

from kbake.model.job import Gpu
from kbake.model.record import as_plain, from_json
from kbake.worker.importing import after_import
from kbake.worker.stand_in import StandIn, hide_real_gpus, refuse_gpu_programs

VARIABLE = "KBAKE_PROGRAM"
"""Names the file that holds the `Setup`."""


class Setup(NamedTuple):
    processor: str
    gpu: Gpu
    notes: str
    """The file to which every process appends what it finds."""
    request: str
    """What the provider tells its own code in the program."""


class Program:
    def __init__(self) -> None:
        with open(os.environ[VARIABLE], "rb") as file:
            self.setup = from_json(Setup, file.read())
        self.stand_in = StandIn(self.setup.processor, self.setup.gpu, self.note)

    def note(self, kind: str, record: object) -> None:
        """Each note is one write, so that those of several processes do not mix."""
        descriptor = os.open(self.setup.notes, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(descriptor, json.dumps([kind, as_plain(record)]).encode() + b"\n")
        os.close(descriptor)

    def start(
        self, compile: Callable[..., Any] | None = None, torch_modes: Callable[[], Sequence[Callable[[], Any]]] = tuple
    ) -> None:
        """`compile` takes the place of Triton's compiler. By default a kernel is neither compiled nor noted."""

        def change_torch(torch: ModuleType) -> None:
            from kbake.worker.torch_on_host import keep_tensors_on_host  # it imports PyTorch

            self.stand_in.answer_for(torch)
            keep_tensors_on_host(torch_modes())

        def change_triton(triton: Any) -> None:
            def no_time(
                call: Callable[[], object], quantiles: Sequence[float] = (0.5,), **options: object
            ) -> list[float]:
                call()
                return [1.0] * len(quantiles)

            def kernel(source: Any, **options: Any) -> _IdleKernel:
                if compile:
                    compile(source, **options)
                return _IdleKernel(self.stand_in)

            triton.runtime.driver.set_active(self.stand_in.driver(get_benchmarker=lambda: no_time))
            triton.compiler.compile = kernel
            # No made-up time may reach a cache, and a benchmarker of the program's own would want a GPU.
            triton.runtime.Autotuner.do_bench = property(lambda tuner: no_time, lambda tuner, value: None)
            triton.runtime.Autotuner.check_disk_cache = lambda tuner, key, configs, measure: measure()

        atexit.register(_fall_silent)
        hide_real_gpus()
        refuse_gpu_programs(self.stand_in)
        after_import("torch", change_torch)
        after_import("triton", change_triton)


def _fall_silent() -> None:
    """While Python is taken apart, Triton lists its leaks, which would hide the program's own last words."""
    with suppress(OSError, ValueError):
        sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


class _IdleKernel:
    """A compiled kernel of Triton's whose launch does nothing."""

    function = packed_metadata = None

    def __init__(self, stand_in: StandIn) -> None:
        self._stand_in = stand_in

    def run(self, *arguments: object, **options: object) -> None:
        pass

    launch_metadata = _init_handles = run

    def __getitem__(self, grid: object) -> Callable[..., None]:
        return self.run

    def __getattr__(self, name: str) -> object:
        if name == "result" or name.startswith("_"):  # Triton 3.6 asks whether it is a future
            raise AttributeError(name)
        self._stand_in.refuse(f"{name} of a compiled kernel")
