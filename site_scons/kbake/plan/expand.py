"""Expands a solver's defaults, its tuning and, on request, its whole parameter space into targets."""

from collections.abc import Sequence

from kbake.declare.solver import Declaration
from kbake.declare.tables import Row
from kbake.model.arch import Arch
from kbake.model.errors import Mistakes
from kbake.plan.conditions import Conditions
from kbake.plan.coverage import Coverage, assess, is_applicable, not_applicable
from kbake.plan.defaults import Defaults
from kbake.plan.findings import NO_FINDINGS, Findings
from kbake.plan.jobs import JobMaker
from kbake.plan.plan import Plan
from kbake.plan.rows import fastest_rows, rows_in_order
from kbake.plan.sources import Sources
from kbake.plan.targets import TargetMaker
from kbake.plan.tuned import TunedRows


def expand(
    declaration: Declaration,
    arch: Arch,
    configs: str,
    sources: Sources,
    *,
    sound: bool,
    findings: Findings = NO_FINDINGS,
) -> Plan:
    """A declaration that is not `sound` is expanded only to find its other mistakes."""
    solver, document = declaration.solver, declaration.document
    mistakes = Mistakes()
    rows: list[Row] = []
    with mistakes.at():
        rows = rows_in_order(solver, declaration.rows, arch)
    own_counts = {row.num_cu for row in rows if row.num_cu and row.arch.processor == arch.target.processor}
    description = document.top["description"].text().strip()
    plan = Plan(solver, description, arch, Coverage("complete"), tuple(sorted(own_counts.union(arch.num_cu))))
    plan.warnings += declaration.warnings
    plan.args_places = [kernel["args"].place for kernel in document.top["kernels"]]
    # Where the compiler never sees the CU count, None stands for every count at once.
    counts: Sequence[int | None] = plan.counts if solver.compiles_num_cu else [None]
    conditions = Conditions(solver, arch, findings.objects)
    with mistakes.at(document.place("default")):
        if sound and not is_applicable(conditions, counts):
            plan.coverage = not_applicable(conditions)
    jobs = JobMaker(declaration, sources, plan)
    jobs.check_fixed_sources(mistakes)
    if plan.coverage.state == "not_applicable":
        mistakes.check()
        return plan

    targets = TargetMaker(plan, conditions, jobs, mistakes)
    defaults = Defaults(declaration, counts, conditions, targets)
    with mistakes.at(document.path):
        only_on_file = defaults.add_rules()
        if configs != "defaults":
            plan.rows = TunedRows(plan, counts, conditions, targets, mistakes).add(rows)
        if configs == "all":
            required = len(plan.jobs)
            targets.leave_out(findings.failures)
            defaults.add_parameter_space([*(row.config for row in fastest_rows(rows)), *(r.config for r in plan.rows)])
            if document.top["failed_candidates"].text() == "skip":
                plan.optional_jobs = range(required, len(plan.jobs))
    mistakes.check()
    plan.warnings += defaults.warnings
    built = {target.config for target in plan.targets}
    plan.rows = [row for row in plan.rows if row.config in built]
    with mistakes.at(document.place("default")):
        if sound:
            plan.coverage = assess(conditions, counts, only_on_file)
    mistakes.check()
    if not plan.targets and plan.coverage.state == "partial":
        plan.warnings.append(f"{document.path}: no kernel is built for {arch.target}; add a problems.csv")
    return plan
