"""Answers requests about one library on one device, in the way that execute/resident.py describes."""

import json
import os
import resource
import sys
from pathlib import Path

from kbake.miopen.worker.forked import fail
from kbake.miopen.worker.loaded import LoadedMiopen
from kbake.miopen.worker.messages import Request, Setup
from kbake.model.record import decode


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    answers = os.dup(1)
    os.dup2(2, 1)  # MIOpen prints a few things to standard output
    miopen = LoadedMiopen(decode(Setup, json.loads(sys.argv[1])))
    for line in sys.stdin:
        request = decode(Request, json.loads(line))
        if request.source:
            reply = miopen.source(request.source)
        else:
            reply = json.dumps(miopen.answer(request.problem) if request.problem else miopen.describe()).encode()
        Path(request.reply_path).write_bytes(reply)
        os.write(answers, b"%d\n" % (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))


if __name__ == "__main__":
    try:
        main()
    except SystemExit as error:
        fail(error)
    os._exit(0)  # MIOpen's destructors would write to the log once Python has gone
