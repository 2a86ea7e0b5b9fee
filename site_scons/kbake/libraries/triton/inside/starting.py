"""The functions with which a Python process starts, in a build and under `kbake run`. None of them imports Triton."""

import os
from typing import Any

from kbake.worker.importing import after_import

SERVED = "KBAKE_SERVED_TRITON"
"""Names the folders that packages have been unpacked into."""


def record() -> None:
    from kbake.worker.program import Program

    program, recorders = Program(), []

    def follow(triton: Any) -> None:
        from kbake.libraries.triton.inside.recorder import Recorder

        recorders.append(Recorder(program))

    program.start(lambda source, **options: recorders[0].note(source, **options))
    after_import("triton", follow)


def serve() -> None:
    def follow(triton: Any) -> None:
        from kbake.libraries.triton.inside.packages import Packages

        if (packages := Packages(lambda: os.environ.get(SERVED, ""))).can_serve(triton.__version__):
            from kbake.libraries.triton.inside.server import Server

            Server(packages)

    after_import("triton", follow)
