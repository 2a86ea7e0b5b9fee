"""Puts the report's sections together, below a summary that says whether the build lost anything."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from kbake.archive import layout
from kbake.archive.diff import Diff, Finding, summarise_build
from kbake.archive.inventory import ArchInventory
from kbake.cli.changes import change_lines, choice_text, device_texts, growth, title
from kbake.cli.regressions import GrowthLimit, Regression, excess_growth, regressions
from kbake.cli.report.coverage import coverage_map
from kbake.cli.report.markup import Html, document, tag
from kbake.cli.report.tables import Column, cell, size_column, table
from kbake.cli.report.targets import TargetLists
from kbake.model.quantity import counted, show_bytes


def render(archs: Mapping[str, ArchInventory], diff: Diff | None, limit: GrowthLimit) -> str:
    heading = title(summarise_build(archs.values()))
    solvers = sorted({name for arch in archs.values() for name in arch.solvers})
    lists = TargetLists(archs)
    found = _regressions(diff, limit) if diff else []
    sections = {
        "Coverage": coverage_map(archs, solvers, lists.tuning, diff),
        **({"Changes": list(_changes(diff, found))} if diff else {}),
        "Spills": list(lists.spills()),
        "Sizes": [tag("p", "Each arch's column has the packed size in that arch's archive."), _sizes(archs, solvers)],
        "Targets": lists.targets(),
    }
    flags = list(_flags(diff, found, limit, lists.spilling_kernels))
    header = tag(
        "header",
        tag("h1", heading),
        _totals(archs, solvers),
        tag("nav", tag("p", *flags), tag("p", *(tag("a", name, href=f"#{name.lower()}") for name in sections))),
    )
    main = tag("main", *(tag("section", tag("h2", name), *parts, id=name.lower()) for name, parts in sections.items()))
    return document(heading, header, main)


def _regressions(diff: Diff, limit: GrowthLimit) -> list[Regression]:
    grown = Regression("growth", f"grew over {limit.text}", list(excess_growth(diff, limit)))
    return [each for each in (*regressions(diff), grown) if each.findings]


def _totals(archs: Mapping[str, ArchInventory], solvers: Sequence[str]) -> Html:
    summaries = [solver for arch in archs.values() for solver in arch.solvers.values()]
    totals = [
        counted(len(archs), "arch"),
        counted(len(solvers), "solver"),
        counted(sum(each.targets for each in summaries), "target"),
        counted(sum(each.objects for each in summaries), "object"),
        show_bytes(sum(arch.size for arch in archs.values())),
    ]
    tools = dict.fromkeys(tool.version for arch in archs.values() for tool in arch.toolchain.values())
    return tag("p", " · ".join(totals), tag("small", "; ".join(filter(None, tools))), id="totals")


def _flags(diff: Diff | None, found: Sequence[Regression], limit: GrowthLimit, spilling: int) -> Iterator[Html]:
    if diff:
        yield tag("span", f"Since {title(diff.old)}:")
        for each in found:
            yield tag("a", f"{each.heading}: {len(each.findings):,}", href="#changes", class_="badge alert")
        if not found:
            lost = "coverage or tuning" if diff.new.format == layout.FORMAT else "coverage"
            verdict = f"no lost {lost}, no new spills, and no growth over {limit.text}"
            yield tag("span", verdict, class_="badge sound")
    if spilling:
        yield tag("a", f"kernels that spill: {spilling:,}", href="#spills", class_="badge partial")


def _changes(diff: Diff, found: Sequence[Regression]) -> Iterator[Html]:
    yield tag("p", f"Since {title(diff.old)}: {growth(diff.old.size, diff.new.size)}")
    if found:
        columns = [Column("Regression"), Column("Arch"), Column("Solver", "name"), Column("What", "prose")]
        columns += [Column("Old config", "prose"), Column("New config", "prose")] * bool(diff.lost_tuning)
        rows = [
            (each.heading, finding.arch, finding.solver, *cells)
            for each in found
            for finding in each.findings
            for cells in _finding_cells(finding)
        ]
        yield table("losses", "the regressions", columns, rows)
    if lines := list(change_lines(diff)):
        columns = [Column("Arch"), Column("Solver", "name"), Column("Change"), Column("Kind")]
        yield table("changes", "the changes", [*columns, Column("What", "prose"), Column("Detail", "prose")], lines)
    else:
        yield tag("p", "No change.")


def _finding_cells(finding: Finding) -> Iterator[tuple[str, ...]]:
    """The words, the old config and the new one, for each tuning row that the finding is about."""
    if not finding.rows:
        yield finding.words if finding.solver else str(finding), "", ""
    for row in finding.rows:
        device = device_texts(row) if finding.rows[1:] else ()
        yield "; ".join([finding.words, *device]), choice_text(row.old), choice_text(row.new)


def _sizes(archs: Mapping[str, ArchInventory], solvers: Sequence[str]) -> Html:
    packed: Counter[str] = Counter()
    unpacked: Counter[str] = Counter()
    for arch in archs.values():
        for name, solver in arch.solvers.items():
            packed[name] += solver.packed_bytes
            unpacked[name] += solver.object_bytes
    largest = max([1, *packed.values()])
    packed_column, *others = map(size_column, ["Packed", "Unpacked"])
    others += [size_column(arch)._replace(is_arch=True) for arch in archs]
    rows, elements = [], []
    for name in sorted(solvers, key=lambda name: -packed[name]):
        by_arch = [arch.solvers[name].packed_bytes if name in arch.solvers else None for arch in archs.values()]
        rows.append((name, packed[name], unpacked[name], *by_arch))
        bar = tag("div", class_="bar", style=f"width:{packed[name] / largest:.1%}")
        first = tag("td", show_bytes(packed[name]), bar, class_="number")
        rest = map(cell, others, [unpacked[name], *by_arch])
        elements.append(tag("tr", tag("th", name, scope="row", class_="name"), first, *rest))
    return table("sizes", "the sizes", [Column("Solver", "name"), packed_column, *others], rows, elements)
