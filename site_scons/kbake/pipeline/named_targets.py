"""The targets by name: `scons list`, and the building of one target alone."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from kbake.model.errors import JobsFailed, KbakeError, Mistakes, suggest
from kbake.model.name_patterns import split_target_name
from kbake.model.target import TargetId
from kbake.pipeline.package_build import PackageBuild
from kbake.pipeline.report import Failed, Planned
from kbake.pipeline.run import Run
from kbake.pipeline.unit import Unit
from kbake.pipeline.work import Steps, in_background


class NamedTargets:
    def __init__(self, build: PackageBuild, run: Run, is_elsewhere: Callable[[str], bool]) -> None:
        """`is_elsewhere` is told of a name that this package lacks, and says whether another may have it."""
        self._build = build
        self._run = run
        self._is_elsewhere = is_elsewhere
        self._jobs: dict[Unit, dict[str, Sequence[int]]] = {}
        """The jobs of each target that has been asked for."""

    def names(self, targets: Sequence[TargetId]) -> list[str]:
        """It needs no compiler, and writes nothing."""
        names: list[str] = []
        mistakes = Mistakes()
        for unit in sorted(self._build.units(self._build.project.archs(targets)), key=lambda unit: unit.id.solver):
            with mistakes.at():
                names += [name for name, _ in self._build.stale_units.listed_plan(unit).named_targets()]
        mistakes.check()
        return names

    def build(self, name: str, folder: str) -> Steps[bool]:
        """Compiles one target, and leaves its objects in the folder."""
        if not (unit := (yield from in_background(partial(self._find, name)))):
            return False
        stale_units, jobs = self._build.stale_units, self._jobs[unit][name]
        planned = unit.planned.rounds[0]
        stale_units.announce(name, stale := stale_units.stale_among(unit, sorted(set(jobs))))
        busy = yield from stale_units.run(name, stale)
        for job in planned.failures.keys() & jobs:  # a candidate that is asked for by name must not fail
            label, failure = planned.label(job), planned.failures[job]
            self._run.report.add(Failed(label, str(failure), failure.command))
            raise JobsFailed(f"{label.title}: {failure}\nTo repeat it: {failure.command}")
        if not self._run.mode.dry:
            self._run.delivered.replace(folder, [f"{number}.co" for number in range(len(jobs))])
        for number, job in enumerate(jobs):
            output, result = self._build.output(f"{folder}/{number}.co"), planned.results[job]
            if result and output.is_fresh(result.sha256):
                continue
            busy = True
            if self._run.mode.dry:
                self._run.console.preview(f"would write {output.shown}")
            else:
                sha256, code = yield from stale_units.code(planned, job)
                output.prepare(sha256, partial(_write, code))
                self._build.publish(output.path)
        stale_units.save_ledgers([unit])
        return busy

    def _find(self, name: str) -> Unit | None:
        parts = split_target_name(name)
        assert parts
        solver, target = parts
        units = [unit for unit in self._build.units(self._build.project.archs([target])) if unit.id.solver == solver]
        self._build.stale_units.plan(units)
        for unit in units:
            if jobs := [each.jobs for found, each in unit.planned.rounds[0].plan.named_targets() if found == name]:
                asked = self._jobs.setdefault(unit, {})
                asked[name] = jobs[0]
                if not self._build.is_planned(target):
                    self._run.report.add(Planned(unit.id.name, len(asked), len(set().union(*asked.values()))))
                return unit
        if self._is_elsewhere(name):
            return None
        if not units:
            raise KbakeError(f"no target {name}: there is no solver {solver!r}; {suggest(solver, self._build.solvers)}")
        raise KbakeError(f"no target {name}; take a name from `scons list`, and pass the same variables to both")


def _write(code: bytes, path: str) -> None:
    Path(path).write_bytes(code)
