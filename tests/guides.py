"""Follows a page of the manual as a reader would, so that the page cannot drift from the product.

A page's fenced blocks are taken in order, and all run in one shell, which stops at the first command that fails.

- A block that starts with a file's name in a comment, such as `# kernels/scale/solver.yaml`, is saved as that file.
- Any other `sh` block is run, and any other `python` block is run as a program of its own.
- A `text` block shows output. The block that ran before it must have printed its lines, in that order. Three dots
  stand for any text, and the amount of space between words does not matter.
- A block that follows the line `<!-- not run: REASON -->` is passed over.
"""

import os
import re
import shlex
import shutil
import sysconfig
import textwrap
from pathlib import Path
from typing import NamedTuple

from harness import REPOSITORY
from installing import run

_FENCED = re.compile(r"^(?: *<!-- not run: ([^\n]+) -->\n+)?( *)```(\w*)\n(.*?)^\2```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|//|/\*) (SConstruct|SConscript|[\w./-]+\.\w+)(?: \*/)?\n")
_STARTS = "=== the block at line "


class Block(NamedTuple):
    line: int
    language: str
    text: str
    why_not_run: str | None

    @property
    def commands(self):
        """The shell commands that do what the block asks of a reader, if it asks anything."""
        if self.why_not_run:
            return ""
        if named := _FILE_NAME.match(self.text):
            return f"mkdir -p {Path(named[1]).parent}\nprintf %s {shlex.quote(self.text)} > {named[1]}\n"
        return {"sh": self.text, "python": f"python3 -c {shlex.quote(self.text)}\n"}.get(self.language, "")


def blocks(page):
    """`page` is relative to the repository."""
    text = (REPOSITORY / page).read_text()
    return [
        Block(text.count("\n", 0, found.start(4)), found[3], textwrap.dedent(found[4]), found[1])
        for found in _FENCED.finditer(text)
    ]


def on_this_machine(folder, *argv, env=None):
    """Runs a command with the tests' own `scons`, `kbake` and `python3` first on the PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return run(*argv, cwd=folder, env={"PATH": path, **(env or {})}, check=False, timeout=600)


def follow(page, folder, execute=on_this_machine):
    """Does what the page says, starting in `folder`. `execute` may also be the `run` of an `Unstable`."""
    found = blocks(page)
    script = "".join(f"echo '{_STARTS}{block.line}'\n{block.commands}" for block in found if block.commands)
    assert script, f"{page} has nothing to run"
    done = execute(folder, "bash", "-e", "-o", "pipefail", "-c", f"exec 2>&1\n{script}")
    assert done.status == 0, f"{page}: {_STARTS}{done.output.rpartition(_STARTS)[2]}"
    outputs = dict(part.split("\n", 1) for part in done.stdout.split(_STARTS)[1:])
    printed = ""
    for block in found:
        if block.commands:
            printed = outputs[str(block.line)]
        elif block.language == "text" and not block.why_not_run:
            assert shows(printed, block.text), f"{page}:{block.line} shows\n{block.text}but the output is\n{printed}"


def shows(printed, shown):
    lines = (" ".join(line.split()) for line in printed.splitlines())
    patterns = [".*".join(map(re.escape, " ".join(line.split()).split("..."))) for line in shown.splitlines()]
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns if pattern)


def write_tutorial_project(folder):
    """The files that a reader has after the tutorial, without its builds. Several guides start from them."""
    script = "".join(block.commands for block in blocks("docs/tutorial.md") if "cat >" in block.text)
    run("bash", "-ec", script, cwd=folder)


def copy_from_repository(folder, *paths):
    """For a page whose commands start at the top of kbake's source."""
    for path in paths:
        if (REPOSITORY / path).is_dir():
            shutil.copytree(REPOSITORY / path, folder / path, ignore=shutil.ignore_patterns("build", "dist"))
        else:
            shutil.copy(REPOSITORY / path, folder / path)
