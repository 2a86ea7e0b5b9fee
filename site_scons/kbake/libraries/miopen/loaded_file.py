"""Which file of MIOpen's a process has loaded."""

import os
import re

_MAPPED = re.compile(rb" (/.*/libMIOpen(?:-\w+)?\.so[.0-9]*)$", re.MULTILINE)


def loaded_library(process: int) -> str:
    """It is empty if there is none."""
    with open(f"/proc/{process}/maps", "rb") as maps:
        found = _MAPPED.search(maps.read())
    return os.fsdecode(found[1]) if found else ""
