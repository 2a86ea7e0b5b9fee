"""One solver on one arch, and how far a build has come with it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from kbake.pipeline.stamps import Stamp, UnitId

if TYPE_CHECKING:
    from kbake.archive.contents import Contents
    from kbake.pipeline.planned_unit import PlannedUnit


class State(Enum):
    NEW = auto()
    """Nothing is known of it. A stamp of an earlier build can take it straight to FINISHED."""
    PLANNED = auto()
    """It has a plan, some of whose jobs may have to run."""
    FINISHED = auto()
    """It has a stamp. It goes back to PLANNED if the store turns out to have lost a part of it."""


@dataclass(eq=False)
class Unit:
    id: UnitId
    latest_plan: PlannedUnit | None = None
    latest_stamp: Stamp | None = None
    contents: Contents | None = None
    """What it is packed from, between being finished and being packed."""
    ledger_is_behind: bool = False

    @property
    def state(self) -> State:
        return State.FINISHED if self.latest_stamp else State.PLANNED if self.latest_plan else State.NEW

    @property
    def planned(self) -> PlannedUnit:
        assert self.latest_plan
        return self.latest_plan

    @property
    def stamp(self) -> Stamp:
        assert self.latest_stamp
        return self.latest_stamp
