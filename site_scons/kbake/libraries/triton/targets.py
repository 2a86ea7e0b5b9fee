"""Turns the kernels that a program launches into a plan: a job for each distinct IR, and a target for each kernel."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kbake.declare.document import Document
from kbake.libraries.triton.records import Kernel, Winner
from kbake.model.arch import Arch
from kbake.model.digest import digest
from kbake.model.job import Job
from kbake.model.launch_limits import LaunchLimits
from kbake.model.provided import STATED_PARAMETERS
from kbake.model.quantity import counted
from kbake.model.record import to_json
from kbake.plan.coverage import Coverage
from kbake.plan.findings import Findings
from kbake.plan.listed import add_target, grouped, listed_solver, with_parameters
from kbake.plan.plan import Plan, Variant

LANGUAGE = "triton-ir"
_SKIPPED_BY_THE_AUTOTUNER = "PTXASError"  # the name of Triton's exception
_Config = tuple[str, str, str]


class Found(NamedTuple):
    """What the runs of a program have noted. The first two go by a hash of each kernel."""

    counts: dict[str, set[int]]
    kernels: dict[str, Kernel]
    warnings: dict[str, None]


class Kept(NamedTuple):
    """What becomes of the kernels."""

    jobs: list[tuple[Kernel, int]]
    unusable: dict[str, str]
    """Why the autotuner would pass over a candidate, by Triton's key."""
    configs: Mapping[str, Mapping[str, tuple[str, ...]]]


class _Need(NamedTuple):
    """One target."""

    problem: str
    config: _Config
    front_end: str


def make_plan(
    document: Document, arch: Arch, found: Found, winners: Sequence[Winner], findings: Findings
) -> tuple[Plan, Kept]:
    folder, place = os.path.dirname(document.path), document.place("triton")
    needs, unusable, failures = defaultdict[_Need, list[str]](list), dict[str, str](), dict[str, None]()
    for name, need in _needs(found.kernels, winners).items():
        kernel = found.kernels[name]
        fault = kernel.fault or (_fault(need, arch, findings) if kernel.specialisation.config else "")
        failure = findings.failures.get(Variant(0, (need.problem,)))
        if failure and _SKIPPED_BY_THE_AUTOTUNER not in failure:
            failures[f"{place}: {need.config[0]} ({need.config[2]}) does not compile for {arch.target}: {failure}"] = (
                None
            )
        elif fault or failure:
            unusable[kernel.key] = fault or "ptxas refuses it"
        else:
            needs[need].append(name)
    configs = {need.config for need in needs}
    solver = with_parameters(
        listed_solver(os.path.basename(folder), ("specialisation",)), STATED_PARAMETERS[1], configs
    )
    reason = f"it has only the {counted(len(needs), 'kernel')} that the program and the recordings launch"
    coverage = Coverage("partial", reason) if needs else Coverage("not_applicable", "no recording is for this arch")
    plan = Plan(solver, document.top["description"].text().strip(), arch, coverage, arch.num_cu)
    plan.warnings += [*found.warnings, *([] if needs else [f"{place}: there is no kernel for {arch.target}"])]
    plan.failures += failures
    numbers, jobs = dict[str, int](), list[tuple[Kernel, int]]()
    for need in sorted(
        needs, key=lambda need: (bool(need.config[2]), need.config, need)
    ):  # those that must compile first
        if (number := numbers.setdefault(need.front_end, len(numbers))) == len(plan.jobs):
            sources, defines = (need.config[0].rpartition(":")[2],), (("IR", digest(need.front_end)),)
            plan.jobs.append(Job(arch.target, folder, LANGUAGE, sources, (), defines, (), (("IR", need.front_end),)))
        counts = set().union(*(found.counts[name] for name in needs[need]))
        add_target(plan, number, (need.problem,), need.config, counts, "launch of the program")
        jobs += [(found.kernels[name], number) for name in needs[need]]
    required = len({need.front_end for need in needs if not need.config[2]})
    plan.optional_jobs = range(required, len(plan.jobs))
    return plan, Kept(jobs, unusable, grouped(configs))


def _needs(kernels: Mapping[str, Kernel], winners: Sequence[Winner]) -> dict[str, _Need]:
    """A target keeps its name when its function is edited, unless only the IR tells it from another."""
    won, decided = (
        {(each.winner, each.config) for each in winners},
        {(each.winner, each.tuning_key) for each in winners},
    )
    front_ends = {name: to_json(kernel.front_end) for name, kernel in kernels.items()}
    alike = defaultdict(set)
    for name, kernel in kernels.items():
        alike[digest(kernel.specialisation.identity)].add(front_ends[name])
    needs = {}
    for name, (each, *_) in sorted(kernels.items()):
        origin = (
            "tuned"
            if (each.kernel, each.config) in won
            else "packaged"
            if (each.kernel, each.tuning_key) in decided
            else "default"
        )
        problem = digest(each.identity)
        problem = digest(problem, front_ends[name]) if len(alike[problem]) > 1 else problem
        needs[name] = _Need(problem[:16], (each.kernel, origin, each.config), front_ends[name])
    return needs


def _fault(need: _Need, arch: Arch, findings: Findings) -> str:
    """The limit that a compiled candidate breaks, if it does."""
    limits, entry = LaunchLimits.of(arch), findings.objects.get(0, {}).get((need.problem, *need.config))
    return (entry and (limits.resource_fault(0, entry) or limits.block_fault((), entry))) or ""
