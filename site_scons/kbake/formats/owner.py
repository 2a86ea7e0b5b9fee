"""Which of the system's packages holds a file. A deb or an rpm that needs the file depends on exactly that one."""

import os
import re
import shutil
import subprocess
from functools import cache

from kbake.formats.interface import Needed
from kbake.model.errors import KbakeError, brief

_NAMED = re.compile(r"([A-Za-z0-9][\w.+-]*) *= *([0-9][\w.+:~^-]*)", re.ASCII)


@cache
def owner_of(needed: Needed, named: str, format: str) -> tuple[tuple[str, str], ...]:
    """The package's name and version, or nothing if `named` is `none`. The format's own manager is asked first."""
    if named.lower() == "none":
        return ()
    path = os.path.realpath(needed.path)
    managers = (_ask_rpm, _ask_dpkg) if format == "rpm" else (_ask_dpkg, _ask_rpm)
    if found := _NAMED.fullmatch(named or next(filter(None, (ask(path) for ask in managers)), "")):
        return ((found[1], found[2]),)
    cause = f"{needed.variable}={brief(named)} names no package" if named else f"no installed package holds {path}"
    raise KbakeError(
        f"format={format}: {needed.reason}, and {cause}; "
        f"give {needed.variable}=NAME=VERSION, or {needed.variable}=none if that file is in no package"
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
