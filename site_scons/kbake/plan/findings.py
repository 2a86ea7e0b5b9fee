"""What compiling a plan's jobs has shown that changes the plan: objects with limits, and candidates that fail.

A solver is always planned first with no findings, and then again with those of each plan, until there are no new ones.
So the last plan depends on the sources alone, and never on an earlier build.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from kbake.model.expression import Scope
from kbake.model.object_info import EntryInfo, ObjectInfo
from kbake.plan.conditions import Conditions
from kbake.plan.launches import Key, KnownObjects, Launches
from kbake.plan.plan import Plan, Variant

SymbolOf = Callable[[int, str], str]
"""The symbol that a declared entry stands for in a job's object."""


class Findings(NamedTuple):
    objects: KnownObjects
    """The entry points that may refuse a launch which the arch allows."""
    failures: Mapping[Variant, str]
    """The variants of candidates that failed to compile, each with a line of the compiler's."""

    def extended(
        self, plan: Plan, infos: Sequence[ObjectInfo | None], failures: Mapping[int, str], symbol_of: SymbolOf
    ) -> "Findings":
        """Adds the findings of the plan's jobs. `infos` and `failures` are by job."""
        objects = defaultdict(dict, {kernel: dict(entries) for kernel, entries in self.objects.items()})
        for kernel, key, entry in _limiting(plan, infos, symbol_of):
            objects[kernel][key] = entry
        variants = plan.variants.items() if failures else ()
        failed = {variant: failures[job] for variant, (job, _) in variants if job in failures}
        return Findings(dict(objects), {**self.failures, **failed})


NO_FINDINGS = Findings({}, {})


def _limiting(plan: Plan, infos: Sequence[ObjectInfo | None], symbol_of: SymbolOf) -> list[tuple[int, Key, EntryInfo]]:
    if not (suspects := _suspects(plan, infos, symbol_of)):
        return []
    solver, conditions = plan.solver, Conditions(plan.solver, plan.arch, suspects)
    found = []
    for target in plan.targets:
        count = target.counts[0] if solver.compiles_num_cu else None
        scope = conditions.scope(target.config, solver.known_fields(target.problem), count)
        for kernel in suspects:
            for key, entry in conditions.launches.objects(kernel, target.config, scope):
                if conditions.launches.is_narrowed_by(entry, kernel, scope):
                    found.append((kernel, key, entry))
    return found


def _suspects(plan: Plan, infos: Sequence[ObjectInfo | None], symbol_of: SymbolOf) -> KnownObjects:
    """Leaves out the objects that limit no config at all. Mostly that is all of them, and no target is looked at."""
    launches, scope = Launches(plan.solver, plan.arch, {}), Scope(plan.solver.lets, plan.arch.values)
    is_suspect = cache(lambda kernel, entry: launches.is_narrowed_by(entry, kernel, scope))
    suspects: dict[int, dict[Key, EntryInfo]] = defaultdict(dict)
    for (kernel, key), (job, name) in plan.variants.items():
        if (info := infos[job]) and (entry := info.entry(symbol_of(job, name))) and is_suspect(kernel, entry):
            suspects[kernel][key] = entry
    return suspects
