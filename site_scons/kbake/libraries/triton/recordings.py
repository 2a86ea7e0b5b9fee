"""The files of `kbake record`: one JSON object a line. They are data, and nothing in them is ever run."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from kbake.declare.sheet import MAX_MISTAKES
from kbake.libraries.triton.records import Specialisation, Winner
from kbake.model.errors import KbakeError, Mistakes, brief
from kbake.model.files import decode_text, refuse_empty_or_lfs_pointer
from kbake.model.record import RecordError, decode, to_json

_FUNCTION = re.compile(r"[\w.-]+:[\w.<>]+")
_LONGEST_LINE = 1 << 20
_DEEPEST = 32


class Recording(NamedTuple):
    kernels: list[Specialisation]
    winners: list[Winner]

    def text(self) -> str:
        """Its lines are sorted, so that two files can be compared."""
        return "".join(sorted({f"{to_json(each)}\n" for each in (*self.kernels, *self.winners)}))


def parse(path: str, data: bytes) -> Recording:
    """A miss log will do. Its lines about `select` are passed over."""
    if data:
        refuse_empty_or_lfs_pointer(path, data)
    recording, mistakes = Recording([], []), Mistakes()
    for number, line in enumerate(re.split("\r\n|\r|\n", decode_text(path, data, "save it as UTF-8")), 1):
        if line.strip() and len(mistakes) < MAX_MISTAKES:
            with mistakes.at(f"{path}:{number}"):
                _add(line.lstrip("\ufeff"), recording)
    mistakes.check()
    return recording


def merged(recordings: Iterable[Recording]) -> Recording:
    """A later winner replaces an earlier one of the same GPU model, function and tuning key."""
    kernels, winners = list[Specialisation](), dict[object, Winner]()
    for each in recordings:
        kernels += each.kernels
        winners |= {winner[:-1]: winner for winner in each.winners}
    return Recording(kernels, sorted(winners.values()))


def _add(line: str, recording: Recording) -> None:
    try:
        data = json.loads(line) if len(line) <= _LONGEST_LINE else None
        if not isinstance(data, dict) or _depth(data) > _DEEPEST:
            raise RecordError(f"it is no JSON object of up to {_LONGEST_LINE:,} characters and {_DEEPEST} levels")
        if "solver" in data:
            return
        record = decode(Winner, data) if "winner" in data else decode(Specialisation, data)
    except (ValueError, RecursionError) as error:
        raise KbakeError(f"cannot read {brief(line)} ({error}); remove the line, or record again") from None
    if not _FUNCTION.fullmatch(record[0]):
        raise KbakeError(f"{brief(record[0])} is not a function such as package.module:name; remove the line")
    if isinstance(record, Winner):
        recording.winners.append(record)
    else:
        recording.kernels.append(record)


def _depth(data: object) -> int:
    items = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return 1 + max(map(_depth, items), default=0)
