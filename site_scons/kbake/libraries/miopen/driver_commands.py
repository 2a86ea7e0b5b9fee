"""Finds MIOpenDriver's command lines, as people type them and as MIOpen logs them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from kbake.libraries.miopen.driver_flags import BATCH_NORM, CONVOLUTION, MAX_COMMAND_LENGTH
from kbake.libraries.miopen.problem import BATCH_NORMS, OPERATIONS

_NEXT_COMMAND = re.compile(r";|&&|(?=MIOpen\(\w+\))|(?=\bMIOpenDriver\b)")
_COVERED = "|".join([*OPERATIONS, *BATCH_NORMS])
_KNOWN_FLAG = "|".join(map(re.escape, CONVOLUTION.spellings() | BATCH_NORM.spellings()))
_NAMED_PROGRAM = re.compile(
    rf"\bMIOpenDriver(?:\.exe)?[\"']?\s+((?:{_COVERED})(?=\s)|\w+(?=\s+-|\s*$))(.*)", re.IGNORECASE
)
# Without the program's name, a command must start its line, or have three known flags.
_BARE_START = re.compile(
    rf"\W*(?:[0-9]+\s+)?((?i:{_COVERED})(?=\s+[-\u2010-\u2015\u2212])|\w+(?=\s+--?\S+\s+[0-9]+\s+-))(.*)"
)
_BARE_WITH_FLAGS = re.compile(rf"(?<![\w-])({_COVERED})((?:\s+(?:{_KNOWN_FLAG})\s+\w+){{3}}.*)")
# The rest of a command that was wrapped, perhaps in the middle of a word.
_REST = re.compile(rf"[\s>]*(?:[^a-z\s]*[a-zA-Z]?\s+)?(?:[0-9]+\s+)?(?:{_KNOWN_FLAG})[=\s]\s*\w.*")
# Docker's logs and progress bars start with # too.
_COMMENT_LINE = re.compile(r"\s*#+(?![#0-9]|\s*\||\s+[0-9.]+%)")
_END = re.compile(r"[|&`]|\s[0-9]?>|\",")
"""Where the rest of a shell's line or the next cell of a table starts."""


class Command(NamedTuple):
    line: int
    operation: str
    """The operation, such as conv, convfp16 or bnorm."""
    arguments: str
    is_logged: bool
    """Whether MIOpen wrote it."""

    @property
    def is_covered(self) -> bool:
        return self.operation.lower() in (*OPERATIONS, *BATCH_NORMS)


def find_commands(text: str) -> Iterator[Command]:
    """Any other line is passed over, because a log has many."""
    follows_command = False
    for number, line in _lines(text):
        if follows_command and _REST.match(line[:MAX_COMMAND_LENGTH]):
            yield Command(number, "", line, is_logged=False)
        elif line.strip():
            yield from (commands := list(_commands_in(line, number)))
            follows_command = bool(commands) and commands[-1].is_covered


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line that is no comment, with its number. Only a command goes on after a backslash."""
    start, pending = 0, ""
    for number, line in enumerate([*re.split("\r\n|\r|\n", re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", text)), ""], 1):
        if _COMMENT_LINE.match(line):
            continue
        start, line = start if pending else number, pending + line.rstrip()
        may_go_on = line.endswith("\\") and len(line) < MAX_COMMAND_LENGTH and not re.search(r"\s#", line)
        pending = (
            f"{line[:-1]} "
            if may_go_on and re.search("MIOpenDriver|conv|bnorm|^[a-z0-9]+ +-", line, re.IGNORECASE)
            else ""
        )
        if not pending:
            yield start, line


def _commands_in(line: str, number: int) -> Iterator[Command]:
    """What MIOpen has logged counts wherever it stands, unless that is in the comment on another command."""
    is_logged, is_comment = "[LogCmd" in line, False
    for whole in _NEXT_COMMAND.split(line):
        part, *comment = re.split(r"\s#", whole[: 2 * MAX_COMMAND_LENGTH], maxsplit=1)
        if is_comment and not is_logged:
            return
        if match := _NAMED_PROGRAM.search(part) or _BARE_START.match(part) or _BARE_WITH_FLAGS.search(part):
            yield Command(number, match[1], re.sub(r"\s\S*/$", "", _END.split(match[2])[0]), is_logged)
            if comment:
                return
        elif re.match(r"\s*(-[a-zA-Z] +[0-9]+ +){3}", part):
            yield Command(number, "", part, is_logged=False)
        is_comment = is_comment or any(not text[:1].isdigit() for text in comment)
