"""Makes each Python of an environment start some of kbake's code, through `startup/sitecustomize.py`."""

import os
from collections.abc import Mapping

_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def startup_variables(item: str, variables: Mapping[str, str]) -> dict[str, str]:
    """What to change among the variables. The item is a script's path, or `module=function`."""
    folders = [_FOLDER, *variables.get("PYTHONPATH", "").split(os.pathsep)]
    items = [*variables.get("KBAKE_STARTUP", "").split(os.pathsep), item]
    return {
        name: os.pathsep.join(dict.fromkeys(filter(None, parts)))
        for name, parts in (("PYTHONPATH", folders), ("KBAKE_STARTUP", items))
    }
