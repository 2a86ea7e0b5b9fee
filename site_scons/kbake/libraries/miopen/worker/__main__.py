"""Answers requests about one library on one device."""

import json
import sys
from functools import cache
from pathlib import Path

from kbake.libraries.miopen.problem import PROBLEM_KINDS
from kbake.libraries.miopen.worker.loaded import LoadedMiopen
from kbake.libraries.miopen.worker.messages import Request, Setup
from kbake.model.record import decode, from_json
from kbake.worker.child import serve


def main() -> None:
    load = cache(lambda: LoadedMiopen(from_json(Setup, sys.argv[1])))

    def handle(line: str) -> None:
        miopen, request = load(), from_json(Request, line)
        if request.source:
            reply = miopen.source(request.source)
        else:
            problem = decode(PROBLEM_KINDS[request.kind], request.problem) if request.kind else None
            reply = json.dumps(miopen.answer(problem) if problem else miopen.describe()).encode()
        Path(request.reply_path).write_bytes(reply)

    serve(handle)


if __name__ == "__main__":
    main()
