"""The names by which targets are listed and built: gemm.gfx90a.cu104.64-64-1-f16-0123456789ab."""

import re
from collections.abc import Mapping

from kbake.model.digest import digest
from kbake.model.domain import spell
from kbake.model.errors import KbakeError
from kbake.model.expression import Value
from kbake.model.target import TargetId

SOLVER_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,119}"


def target_name(
    solver: str, arch: TargetId, num_cu: int, config: Mapping[str, Value], problem: Mapping[str, Value]
) -> str:
    """The label is for people and may be cut short; the hash tells targets apart."""
    words = [*(map(spell, config.values()) if config else ["default"]), *map(spell, problem.values())]
    label = re.sub(r"[^A-Za-z0-9_-]+", "_", "-".join(re.sub("^-", "m", word) for word in words))[:48]
    return f"{solver}.{arch.slug}.cu{num_cu}.{label}-{digest(config, problem)[:12]}"


def split_target_name(name: str) -> tuple[str, TargetId] | None:
    """The solver and arch of a target's name; None for any other word."""
    match = re.fullmatch(rf"({SOLVER_NAME})\.([a-z0-9_-]+)\.cu[0-9]+\.[\w-]+", name)
    if not match:
        return None
    arch = re.sub(r"-(sramecc|xnack)-(on|off)", lambda m: f":{m[1]}{'+' if m[2] == 'on' else '-'}", match[2])
    try:
        return match[1], TargetId.parse(arch)
    except KbakeError:
        return None
