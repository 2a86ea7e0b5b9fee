"""Which of the system's packages holds MIOpen. A deb or an rpm with a kernel DB depends on exactly that one."""

import os
import re
import shutil
import subprocess
from functools import cache

from kbake.model.errors import KbakeError, brief

_NAMED = re.compile(r"([A-Za-z0-9][\w.+-]*) *= *([0-9][\w.+:~^-]*)", re.ASCII)


@cache
def owner_of(library: str, named: str, format: str) -> tuple[tuple[str, str], ...]:
    """Its name and version, or nothing if `miopen_package=` is `none`. The format's own manager is asked first."""
    if named.lower() == "none":
        return ()
    path = os.path.realpath(library)
    managers = (_ask_rpm, _ask_dpkg) if format == "rpm" else (_ask_dpkg, _ask_rpm)
    if found := _NAMED.fullmatch(named or next(filter(None, (ask(path) for ask in managers)), "")):
        return ((found[1], found[2]),)
    cause = f"miopen_package={brief(named)} names no package" if named else f"no installed package holds {path}"
    raise KbakeError(
        f"format={format}: a kernel DB is right only for its own MIOpen, and {cause}; "
        "give miopen_package=NAME=VERSION, or miopen_package=none if that MIOpen is in no package"
    )


def _ask_dpkg(path: str) -> str:
    name = _output("dpkg-query", "--search", path).partition(": ")[0]
    return name and _output("dpkg-query", "--show", "--showformat=${Package}=${Version}", name)


def _ask_rpm(path: str) -> str:
    return _output("rpm", "--query", "--queryformat=%{NAME}=%{EVR}", "--file", path)


def _output(program: str, *arguments: str) -> str:
    if not shutil.which(program):
        return ""
    done = subprocess.run([program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return "" if done.returncode else done.stdout
