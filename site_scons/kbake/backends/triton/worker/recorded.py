"""Runs the rest of Triton's compiler on what its front end has made in another process."""

import json
import os
from pathlib import Path
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import Language

from kbake.backends.compiler import OBJECT
from kbake.backends.triton.messages import REPLY
from kbake.model.errors import KbakeError
from kbake.model.front_end import FrontEnd


class _Source(triton.compiler.ASTSource):  # type: ignore[misc]
    """Triton would run fewer passes on a file of IR than on a function, so the IR poses as a function."""

    def __init__(self, front_end: FrontEnd, path: str) -> None:
        self.name, self.ext, self.language = front_end.name, front_end.stage, Language[front_end.language]
        self._path = path

    def hash(self) -> str:
        return ""

    def make_ir(self, target: Any, options: Any, functions: Any, modules: Any, context: Any) -> Any:
        module = ir.parse_mlir_module(self._path, context)
        module.context = context
        return module


def compile_recorded(front_end: FrontEnd, prefix: str) -> None:
    os.environ |= front_end.variables
    triton.knobs.refresh_knobs()
    target = triton.runtime.driver.active.get_current_target()
    backend, options = triton.compiler.make_backend(target), json.loads(front_end.options)
    options = {name: _with_tuples(value) for name, value in options.items()}
    if f"{backend.hash()}-{backend.parse_options(options).hash()}" != front_end.tools:
        raise KbakeError("the program gives Triton another assembler or library than the build; set that for both")
    prefix = os.path.join(os.getcwd(), prefix)
    os.chdir(
        os.environ["TMPDIR"]
    )  # the IR's positions become those in its file, and an assertion holds that file's name
    Path("kernel").write_text(front_end.ir)
    compiled = triton.compile(_Source(front_end, "kernel"), target=target, options=options)
    Path(prefix + OBJECT).write_bytes(compiled.kernel)
    (metadata,) = (
        json.loads(Path(path).read_text()) for name, path in compiled.metadata_group.items() if name.endswith(".json")
    )
    metadata["extern_libs"] = [[name, os.path.basename(path)] for name, path in metadata["extern_libs"]]
    if "TRITON_DISABLE_LINE_INFO" not in front_end.variables:
        metadata.pop("TRITON_DISABLE_LINE_INFO", None)
    Path(prefix + REPLY).write_text(json.dumps(metadata | {"hash": ""}))


def _with_tuples(value: object) -> object:
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
