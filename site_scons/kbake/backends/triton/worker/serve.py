"""A worker's loop. It imports Triton and one source once, and compiles each job in a fork of itself.

So a job pays for no import, and whatever it changes in Triton, LLVM or the source's modules ends with it.
"""

import gc
import os
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from types import ModuleType

from kbake.backends.compiler import OBJECT
from kbake.backends.triton.messages import ASK_PROCESSORS, COMPILE_IR, DESCRIBE, REPLY, Kernel, Launch, Request
from kbake.backends.triton.worker.importer import Importer
from kbake.backends.triton.worker.kernel import compile_kernel, explain, records_positions
from kbake.backends.triton.worker.outline import outlines
from kbake.backends.triton.worker.processors import served
from kbake.backends.triton.worker.recorded import compile_recorded
from kbake.backends.triton.worker.target import import_code_generator, installation, prepare
from kbake.model.errors import KbakeError
from kbake.model.front_end import FrontEnd
from kbake.model.job import Gpu
from kbake.model.lazy import lazy_property
from kbake.model.record import from_json, to_json
from kbake.worker.child import exit_now, run_in_fork, serve
from kbake.worker.stand_in import StandIn, hide_real_gpus


def main(arguments: Sequence[str]) -> None:
    if not arguments:
        print(to_json(installation()))
    elif arguments[0] == ASK_PROCESSORS:
        with _scratch(tempfile.gettempdir()):
            print(to_json(served(arguments[1:])))
    elif arguments[0] == DESCRIBE:
        with _scratch(tempfile.gettempdir()):
            module = _Compiler(arguments[1], from_json(Gpu, arguments[2]), arguments[3], ["."]).module
            print(f"\n{to_json(list(outlines(module)))}")
    elif arguments[0] == COMPILE_IR:
        serve(partial(_compile_ir, cache(lambda: prepare(StandIn(arguments[1], Gpu(0, 0, ""))))))
    else:
        serve(_Compiler(arguments[0], from_json(Gpu, arguments[1]), arguments[2], arguments[3:]).handle)


def _compile_ir(prepare_once: Callable[[], None], line: str) -> None:
    prefix, front_end = from_json(tuple[str, str], line)

    def compile_or_fail() -> None:
        with _reported(()):
            compile_recorded(from_json(FrontEnd, front_end), prefix)

    with _scratch(prefix):
        prepare_once()
        run_in_fork(compile_or_fail)


class _Compiler:
    """It imports the source for its first request."""

    def __init__(self, processor: str, gpu: Gpu, source: str, folders: Sequence[str]) -> None:
        hide_real_gpus()
        with _reported(()):
            self._stand_in = StandIn(processor, gpu)
        self._importer = Importer(installation().folder, self._stand_in)
        self._source = (source, folders)

    def handle(self, line: str) -> None:
        request = from_json(Request, line)
        with _scratch(request.prefix):
            module = self.module
            if kernel := request.kernel:
                reply: object = run_in_fork(partial(self._compile, module, kernel, request.prefix))
            else:
                imports = self._importer.imports()
                reply = imports._replace(sees_positions=imports.sees_positions or records_positions(module))
            Path(request.prefix + REPLY).write_text(to_json(reply))

    @lazy_property
    def module(self) -> ModuleType:
        with _reported(self._importer.file_names), self._stand_in.checked():
            prepare(self._stand_in)
            module = self._importer.load(*self._source)
            import_code_generator()
        gc.freeze()  # or a fork's first collection would copy every page
        return module

    def _compile(self, module: ModuleType, kernel: Kernel, prefix: str) -> Launch:
        with _reported(self._importer.file_names):
            with self._stand_in.checked(), self._importer.no_further_questions():
                code, launch = compile_kernel(module, kernel)
            Path(prefix + OBJECT).write_bytes(code)
            return launch._replace(files=self._importer.read_files())


@contextmanager
def _scratch(prefix: str) -> Iterator[None]:
    """Gives Triton an empty cache, and a place for its temporary files."""
    with tempfile.TemporaryDirectory(dir=os.path.abspath(prefix)) as folder:
        tempfile.tempdir = folder
        os.environ |= dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME", "TRITON_HOME", "TRITON_CACHE_DIR"), folder)
        yield


@contextmanager
def _reported(own_files: Collection[str]) -> Iterator[None]:
    """Ends the process with the error's place and words, but none of Triton's or kbake's own call stack."""
    try:
        yield
    except KbakeError as error:
        print(*(f"error: {each}" for each in error.args), sep="\n", file=sys.stderr)
        exit_now(1)
    except BaseException as error:
        print(explain(error, own_files), file=sys.stderr)
        exit_now(1)
