"""A worker's loop. It imports Triton and one source once, and compiles each job in a fork of itself.

So a job pays for no import, and whatever it changes in Triton, LLVM or the source's modules ends with it.
The requests and answers are as `execute/resident.py` describes them.
"""

import gc
import os
import resource
import signal
import sys
import tempfile
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from kbake.backends.compiler import OBJECT
from kbake.backends.triton.messages import ASK_PROCESSORS, REPLY, Kernel, Request, from_json, to_json
from kbake.backends.triton.worker.importer import Importer
from kbake.backends.triton.worker.kernel import compile_kernel, explain, records_positions
from kbake.backends.triton.worker.processors import served
from kbake.backends.triton.worker.stand_in import StandIn, hide_real_gpus
from kbake.backends.triton.worker.target import import_code_generator, installation, prepare
from kbake.model.errors import KbakeError
from kbake.model.job import Gpu


def main(arguments: Sequence[str]) -> None:
    if not arguments:
        print(to_json(installation()))
    elif arguments[0] == ASK_PROCESSORS:
        with _scratch(tempfile.gettempdir()):
            print(to_json(served(arguments[1:])))
    else:
        _serve(arguments[0], from_json(Gpu, arguments[1]), arguments[2], arguments[3:])


def _serve(processor: str, gpu: Gpu, source: str, folders: Sequence[str]) -> NoReturn:
    # The source's own code must neither read the requests nor write among the answers.
    requests, answers = open(os.dup(0), encoding="ascii"), os.dup(1)  # noqa: SIM115 - open until the process ends
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    hide_real_gpus()
    with _reported(()):
        stand_in = StandIn(processor, gpu)
    importer, module = Importer(installation().folder, stand_in), None
    for line in requests:
        request = from_json(Request, line)
        with _scratch(request.prefix):
            if not module:
                with _reported(importer.file_names), stand_in.checked():
                    prepare(stand_in)
                    module = importer.load(source, folders)
                    import_code_generator()
                gc.freeze()  # or a fork's first collection would copy every page
            if request.kernel:
                _compile_in_a_fork(importer, stand_in, module, request.kernel, request.prefix, answers)
            else:
                imports = importer.imports()
                imports = imports._replace(sees_positions=imports.sees_positions or records_positions(module))
                Path(request.prefix + REPLY).write_text(to_json(imports))
        peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        os.write(answers, b"%d\n" % (peak * 1024))
    _exit(0)


def _compile_in_a_fork(
    importer: Importer, stand_in: StandIn, module: ModuleType, kernel: Kernel, prefix: str, answers: int
) -> None:
    """If the fork fails, this process ends in the same way."""
    _flush()
    with warnings.catch_warnings(action="ignore"):  # the idle threads of a library such as NumPy do no harm
        child = os.fork()
    if not child:
        os.close(answers)
        with _reported(importer.file_names):
            with stand_in.checked(), importer.no_further_questions():
                code, launch = compile_kernel(module, kernel)
            Path(prefix + OBJECT).write_bytes(code)
            Path(prefix + REPLY).write_text(to_json(launch._replace(files=importer.read_files())))
        _exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.raise_signal(-status)
    if status:
        _exit(status)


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
        print(f"error: {error}", file=sys.stderr)
        _exit(1)
    except BaseException as error:
        print(explain(error, own_files), file=sys.stderr)
        _exit(1)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _exit(status: int) -> NoReturn:
    """Skips Python's clearing up, in which Triton's bindings would report the frozen objects as leaks."""
    try:
        _flush()
    finally:
        os._exit(status)
