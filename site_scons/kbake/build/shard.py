"""Units and packs of which this build does only a share, and which it therefore never finishes."""

from kbake.build.pack import Pack
from kbake.build.project import Project
from kbake.build.stamp import Stamp
from kbake.build.unit import Unit
from kbake.model.arch import Arch


class UnitShare(Unit):
    def __init__(self, project: Project, solver: str, arch: Arch) -> None:
        super().__init__(project, solver, arch)
        self.share = range(0)

    @property
    def stale(self) -> dict[int, str]:
        return {job: reason for job, reason in self.expand().ledger.stale.items() if job in self.share}

    def finish(self) -> Stamp:
        """Keeps the share's results. The stamp is blank, and is not saved."""
        self.expand().ledger.save()
        return Stamp("", b"", {}, {}, ())


class PackShare(Pack):
    def is_fresh(self) -> bool:
        return False
