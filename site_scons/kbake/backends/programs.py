"""Asks a program about itself, and fingerprints it."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from kbake.model.errors import KbakeError
from kbake.model.files import HashedFiles

PROBE_SECONDS = 60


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

    def ask(self, *argv: str) -> str:
        """What the program prints, on either stream."""
        try:
            done = subprocess.run(
                argv,
                env=self._variables,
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

    def with_libraries(self, programs: Sequence[str]) -> list[str]:
        """The programs and the LLVM libraries that they load, which is where a compiler's code mostly is."""
        found = list(programs)
        ldd = shutil.which("ldd", path=os.defpath) or shutil.which("ldd")
        for program in programs if ldd else ():
            try:
                listing = self.ask(str(ldd), program)
            except KbakeError:
                continue  # a script, or a static program
            found += re.findall(r"^\s*lib(?:LLVM|clang|lld|MLIR)\S* => (.+) \(0x", listing, re.MULTILINE)
        return found

    def hashes(self, paths: Sequence[str]) -> list[str]:
        return sorted({self.files.state(path) or "" for path in paths})
