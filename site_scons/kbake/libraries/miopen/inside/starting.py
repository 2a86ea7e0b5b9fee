"""The functions with which a Python process starts, in a build and under `kbake run`."""

from collections.abc import Callable, Sequence


def record() -> None:
    from kbake.worker.program import Program

    program = Program()

    def modes() -> Sequence[Callable[[], object]]:
        from kbake.libraries.miopen.inside.torch_calls import follow_torch  # it imports PyTorch

        return follow_torch(program)

    program.start(torch_modes=modes)


def serve() -> None:
    from kbake.libraries.miopen.inside.server import serve_when_loaded

    serve_when_loaded()
