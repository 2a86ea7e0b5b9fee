"""A solver that an import has read, but not yet written."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from kbake.declare.tables import MAX_NUM_CU
from kbake.model.errors import KbakeError, brief
from kbake.model.nearest import Nearest
from kbake.model.solver import Config, Pattern
from kbake.model.target import TargetId

INSTANCES = "instances.csv"


class TunedDevice(NamedTuple):
    """The GPU that a file's rows were measured on."""

    arch: TargetId
    num_cu: int | None
    gpu: str = ""
    """The model's folded name, if the file tells it."""

    def __str__(self) -> str:
        return (
            f"{self.arch}, "
            + (f"{self.num_cu} CUs" if self.num_cu else "any CU count")
            + f", {self.gpu}" * bool(self.gpu)
        )

    @property
    def stem(self) -> str:
        """The name of its tuning file, without the suffix."""
        return (
            self.arch.slug
            + (f"_{self.num_cu}" if self.num_cu else "")
            + re.sub("[^a-z0-9]+", "_", f" {self.gpu}".lower())[:100].rstrip("_")
        )


def parse_num_cu(text: object, place: str) -> int:
    if isinstance(text, str) and text.isdecimal() and len(text) < 9 and 0 < int(text) <= MAX_NUM_CU:
        return int(text)
    shown = brief(text) if isinstance(text, str) else "this"
    raise KbakeError(f"{place}: {shown} is no CU count; give one from 1 to {MAX_NUM_CU:,}")


class DefaultRule(NamedTuple):
    when: str
    """The rule's condition. It is empty in the last rule."""
    instance: str


@dataclass
class Draft:
    """All that goes into a solver's folder. The data never says which kernels it has."""

    description: str
    problem: dict[str, str]
    """Each field, with its type."""
    instances: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each value of the parameter `instance`, with its cells."""
    own_params: dict[str, object] = field(default_factory=dict)
    """The parameters of a solver without instances, each with its type or its values."""
    has_split_k: bool = False
    valid: list[str] = field(default_factory=list)
    workspace: str = ""
    nearest: Nearest | None = None
    default_rules: list[DefaultRule] = field(default_factory=list)
    compiler_chooses: bool = False
    suggested_default: Config = ()
    """What to suggest as the default where no tuning row shows a common config."""
    rows: dict[TunedDevice, dict[Pattern, Config]] = field(default_factory=dict)
    times: dict[TunedDevice, dict[Pattern, str]] = field(default_factory=dict)

    @property
    def params(self) -> list[str]:
        if not self.instances:
            return list(self.own_params)
        return ["instance", "split_k"] if self.has_split_k else ["instance"]
