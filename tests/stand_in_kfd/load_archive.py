"""Loads each object of the archives that are named, and prints as JSON what HIP says of its entry points."""

import json
import os
import sys

from gpu import Gpu, HipError

from kbake.archive.reader import Archive

MAX_THREADS, STATIC_LDS = 0, 1  # hipFunction_attribute

gpu, found = Gpu(), {}
for path in sys.argv[1:]:
    for stored, code in Archive(path).objects():
        try:
            module = gpu.load(code)
            functions = {entry: gpu.function(module, entry) for entry in stored.entries}
            found[stored.sha256] = {
                entry: {"max_threads": gpu.attribute(each, MAX_THREADS), "lds_bytes": gpu.attribute(each, STATIC_LDS)}
                for entry, each in functions.items()
            }
        except HipError as error:
            found[stored.sha256] = str(error)
print(json.dumps(found), flush=True)
os._exit(0)  # the runtime's exit handlers would wait for the queues, whose thread Python has stopped by then
