"""Chooses among programs, asks one about itself, and fingerprints it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from kbake.model.errors import KbakeError
from kbake.model.files import HashedFiles

PROBE_SECONDS = 60

T = TypeVar("T")


class Candidate(NamedTuple):
    """A program to try."""

    name: str
    named_by: str = ""
    """The variable and value with which the user chose it. Such a program is never passed over."""
    if_absent: str = "there is no such program"


def first_usable(candidates: Iterable[Candidate], inspect: Callable[[str], T | None], kind: str, remedy: str) -> T:
    """`inspect` gives None for a program that is not there, and raises for one that cannot be used."""
    rejected = []
    for candidate in candidates:
        try:
            if found := inspect(candidate.name):
                return found
            if candidate.named_by:
                raise KbakeError(candidate.if_absent)
        except KbakeError as error:
            if candidate.named_by:
                raise KbakeError(f"{candidate.named_by}: {error}; {remedy}") from None
            rejected.append(f"{candidate.name}: {error}")
    passed_over = f" ({'; '.join(rejected)})" if rejected else ""
    raise KbakeError(f"found no usable {kind}{passed_over}; {remedy}")


class Probe:
    """Looks for programs through `files`, so that a new or changed one is noticed by the next build."""

    def __init__(self, files: HashedFiles, variables: Mapping[str, str]) -> None:
        self.files = files
        self._variables = variables

    def which(self, name: str) -> str | None:
        folders = [""] if "/" in name else self._variables.get("PATH", os.defpath).split(os.pathsep)
        for folder in folders:
            path = os.path.abspath(os.path.join(folder, name))
            if self.files.is_file(path) and os.access(path, os.X_OK):
                return path
        return None

    def python(self, named: str) -> str:
        """The Python that `triton=` names, as a program or an environment's folder. By default it is this one."""
        if path := self.which(os.path.join(named, "bin/python") if os.path.isdir(named) else named or sys.executable):
            return path
        raise KbakeError(f"triton={named}: there is no such program; name a Python, or the folder of an environment")

    def ask(self, *argv: str) -> str:
        """What the program prints, on either stream."""
        return _output(argv, self._variables)

    def with_libraries(self, programs: Sequence[str]) -> list[str]:
        """The programs and the LLVM libraries that they load, which is where a compiler's code mostly is."""
        loaded = [each for program in programs for each in shared_libraries(program, self._variables)]
        return [*programs, *(each for each in loaded if re.match("lib(LLVM|clang|lld|MLIR)", os.path.basename(each)))]

    def hashes(self, paths: Sequence[str]) -> list[str]:
        return sorted({self.files.state(path) or "" for path in paths})


def shared_libraries(program: str, variables: Mapping[str, str]) -> list[str]:
    """Those that it loads when it starts. A script or a static program has none."""
    try:
        listing = _output([shutil.which("ldd", path=os.defpath) or shutil.which("ldd") or "ldd", program], variables)
    except KbakeError:
        return []
    return re.findall(r"=> (/.+) \(0x", listing)


def _output(argv: Sequence[str], variables: Mapping[str, str]) -> str:
    try:
        done = subprocess.run(
            argv,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=PROBE_SECONDS,
        )
    except OSError as error:
        raise KbakeError(f"it cannot be run ({error.strerror})") from None
    except subprocess.TimeoutExpired:
        raise KbakeError(f"it gave no answer within {PROBE_SECONDS} seconds") from None
    if done.returncode:
        words = [line for line in done.stdout.splitlines() if "error" in line] or done.stdout.splitlines()
        raise KbakeError(f"it exits with status {done.returncode} ({''.join(words[:1])[:200]})")
    return done.stdout
