"""First declarations for the kernels of a Triton source. A worker imports it, as in a build."""

import os
import subprocess
import sys

from kbake.backends.triton.compiler import WORKER
from kbake.backends.triton.messages import DESCRIBE
from kbake.model.errors import KbakeError
from kbake.model.outline import PROJECT_FROM_SOLVER, Outline, Source
from kbake.model.record import from_json, to_json


def outline(source: Source) -> tuple[Outline, ...]:
    if "jit" not in source.text:
        return ()
    command = [sys.executable, "-B", WORKER, "{}", DESCRIBE, source.processor, to_json(source.gpu), source.path]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        remedy = 'If the file runs its kernels, put that code under `if __name__ == "__main__":`.'
        raise KbakeError(f"{source.path}: {sys.executable} cannot import it:\n{done.stderr.strip()}\n{remedy}")
    # A source in a folder may import modules by their path from the top of the project.
    include = {"include": [PROJECT_FROM_SOLVER] * bool(os.path.dirname(source.path))}
    found = from_json(tuple[Outline, ...], done.stdout.splitlines()[-1])
    return tuple(each._replace(kernel={**include, **each.kernel}) for each in found)
