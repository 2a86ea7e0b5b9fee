"""The process that holds the device and runs the user's script. `candidate_runner.py` starts it, and talks to it."""

import os
import sys
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from multiprocessing.connection import Connection

from kbake.archive.solution import Solution
from kbake.launch.driver import DriverError
from kbake.model.errors import KbakeError
from kbake.tune.gpu import Gpu
from kbake.tune.outcome import Outcome


def serve(connection: "Connection[object, object]", script_path: str, vendors: Sequence[str]) -> None:
    """Sends the device, then answers a problem with None and a solution with its outcome."""
    if not find_spec("numpy"):
        raise KbakeError("tuning needs NumPy; install kbake's `tune` extra")
    from kbake.tune.script import Script
    from kbake.tune.trial import try_candidate

    script = Script(script_path)  # first, because it may import a framework that brings its own HIP runtime
    gpu = Gpu(vendors)
    connection.send(gpu.device)
    case = None
    while True:
        request = connection.recv()
        if isinstance(request, dict):
            case = script.case(request)
            connection.send(None)
            continue
        assert case and isinstance(request, Solution)
        try:
            outcome = try_candidate(gpu, script, case, request)
        except DriverError as error:
            outcome = Outcome("crashed", detail=str(error))
        except KbakeError:
            raise
        except Exception as error:
            outcome = Outcome("crashed", detail=str(error).strip().partition("\n")[0] or type(error).__name__)
        connection.send(outcome)


def _end_with_the_tuner() -> None:
    """Even if that is killed while a kernel hangs here. It holds the other end of the standard input."""
    os.read(0, 1)
    os._exit(1)


def main(descriptor: str, script_path: str, *vendors: str) -> None:
    threading.Thread(target=_end_with_the_tuner, daemon=True).start()
    connection: Connection[object, object] = Connection(int(descriptor))
    try:
        serve(connection, script_path, vendors)
    except KbakeError as error:
        connection.send(error)
    except (EOFError, ConnectionError):
        pass


if __name__ == "__main__":
    main(*sys.argv[1:])
