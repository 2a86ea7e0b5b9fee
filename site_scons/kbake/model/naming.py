"""The names by which targets are listed and built: gemm.gfx90a.cu104.64-64-1-f16-0123456789ab."""

import re
from collections.abc import Mapping

from kbake.model.digest import digest
from kbake.model.domain import spell
from kbake.model.expression import Value
from kbake.model.provided import STATED_PARAMETERS
from kbake.model.target import TargetId

_LONGEST_LABEL = 48
_LONGEST_STATED_LABEL = 120


def target_name(
    solver: str, arch: TargetId, num_cu: int, config: Mapping[str, Value], problem: Mapping[str, Value]
) -> str:
    """The label is for people and may be cut short; the hash tells targets apart."""
    words = [*(map(spell, config.values()) if config else ["default"]), *map(spell, problem.values())]
    longest = _LONGEST_LABEL
    if tuple(config) in STATED_PARAMETERS:  # a library's names are long, and the last word is for no person to read
        words, longest = [word for word in words[:-1] if word], _LONGEST_STATED_LABEL
    label = re.sub(r"[^A-Za-z0-9_-]+", "_", "-".join(re.sub("^-", "m", word) for word in words))[:longest]
    return f"{solver}.{arch.slug}.cu{num_cu}.{label}-{digest(config, problem)[:12]}"
