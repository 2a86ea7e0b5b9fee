"""What an MLIR kernel declares: its pipeline, and the placeholders in its sources."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from kbake.declare.text import declared_text
from kbake.model.errors import brief

if TYPE_CHECKING:
    from kbake.declare.kernel_text import KernelText
    from kbake.declare.template import Template

PIPELINE = "pipeline"
KEYS = {PIPELINE: {"description": "For MLIR: the passes that lower the module to ROCDL.", "type": "string"}}

_MAX_BYTES = 64 << 20


def read_details(kernel: KernelText) -> dict[str, Template]:
    """The pipeline, and each placeholder's value under the placeholder's own spelling."""
    for key in ("defines", "include"):
        if kernel.field[key]:
            kernel.refuse(kernel.field[key], "MLIR has no preprocessor; write ${expression} in the source instead")
    pipeline = kernel.template(kernel.field[PIPELINE])
    if re.search(r"^\s*builtin\.module|rocdl-attach-target|gpu-module-to-binary", pipeline.text):
        kernel.refuse(
            kernel.field[PIPELINE],
            "give only the passes that lower to ROCDL; kbake adds builtin.module( ), the target and the serialising",
        )
    details = {}
    for source in kernel.source_files:
        if not (found := kernel.source_bytes(source, _MAX_BYTES)):
            kernel.refuse(kernel.field["source"], f"no file {brief(source.text)}; an MLIR source needs a fixed path")
            continue
        path, text = found[0], declared_text(*found)
        for number, line in enumerate(text.split("\n"), 1):
            for expression in kernel.names.template_at(line, f"{path}:{number}").expressions if "${" in line else ():
                placeholder = f"${{{expression.text}}}"
                details[placeholder] = kernel.names.template_at(placeholder, f"{path}:{number}")
    return {**details, PIPELINE: pipeline}
