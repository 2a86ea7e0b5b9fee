"""Objects that were built elsewhere. They are checked against the arch and packed as they are."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from kbake.backends.interface import BackEnd
from kbake.declare.language import Language

if TYPE_CHECKING:
    from kbake.declare.kernel_text import KernelText
    from kbake.declare.template import Template
    from kbake.model.job import Job

_VENDORS = {".co": "amd", ".hsaco": "amd", ".cubin": "nvidia"}


def _refuse_flags(kernel: KernelText) -> dict[str, Template]:
    for key in ("defines", "options", "include"):
        if kernel.field[key].data:
            kernel.refuse(kernel.field[key], f"a prebuilt object is not compiled; remove `{key}`")
    if len(kernel.sources) > 1:
        kernel.refuse(kernel.field["source"], "prebuilt objects cannot be joined; give each a kernel of its own")
    return {}


def _kdb_key(job: Job) -> tuple[str, str]:
    """Objects often differ only in their folder. Of an absolute one, the last part is the same on every machine."""
    folder, name = os.path.split(os.path.normpath(job.sources[-1]))
    return f"{name}.o", f"{os.path.basename(folder) if os.path.isabs(folder) else folder} -mcpu={job.arch.processor}"


PREBUILT = Language(
    "prebuilt",
    tuple(_VENDORS),
    read_details=_refuse_flags,
    has_headers=False,
    takes_define=lambda value: False,
    kdb_key=_kdb_key,
    vendors_without_tools=_VENDORS,
)

BACK_END = BackEnd(module="kbake.backends.prebuilt.toolchain", languages=(PREBUILT,), vendors=("amd", "nvidia"))
