"""A diff in words, for the terminal and for the report."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kbake.archive.diff import BuildSummary, Diff, ObjectChange, RowChange, Sides, SolverChange
from kbake.archive.inventory import Choice, ObjectSummary
from kbake.model.display import entry_name, pairs
from kbake.model.domain import spell
from kbake.model.quantity import counted, show_bytes

_USE = ("vgprs", "sgprs", "agprs", "vgpr_spills", "sgpr_spills", "lds_bytes", "scratch_bytes")
SHORT_HASH = 12


class ChangeLine(NamedTuple):
    arch: str
    solver: str
    change: str
    kind: str
    subject: str
    detail: str = ""


def change_lines(diff: Diff) -> Iterator[ChangeLine]:
    """An arch or solver that came or went is one line, without all that it holds."""
    for arch in diff.archs:
        if arch.change != "same":
            yield ChangeLine(arch.arch, "", arch.change, "arch", arch.arch, growth(*arch.size))
        for tool, versions in arch.toolchain.items():
            yield ChangeLine(arch.arch, "", "changed", "toolchain", tool, _tool_change(versions))
        for setting, values in arch.settings.items():
            yield ChangeLine(arch.arch, "", "changed", "setting", setting, " -> ".join(map(_setting, values)))
        for solver in arch.solvers if arch.change == "changed" else ():
            yield from _solver_lines(arch.arch, solver)


def title(build: BuildSummary) -> str:
    return " ".join(filter(None, (build.name, build.version))) or build.format


def growth(old: int | None, new: int | None) -> str:
    if old is None or new is None or old == new:
        return show_bytes(old or new or 0)
    share = f", {(new - old) / old:+.1%}" if old else ""
    return f"{show_bytes(old)} -> {show_bytes(new)} ({'+' * (new > old)}{show_bytes(new - old)}{share})"


def choice_text(choice: Choice | None) -> str:
    if not choice:
        return "no row"
    return pairs(choice.config) + f" ({choice.origin})" * (choice.origin != "tuned")


def device_texts(row: RowChange) -> list[str]:
    count, donor = counted(row.num_cu, "CU") if row.num_cu else "", row.borrowed_from and f"from {row.borrowed_from}"
    return list(filter(None, (count, row.gpu, donor)))


def _solver_lines(arch: str, solver: SolverChange) -> Iterator[ChangeLine]:
    def line(change: str, kind: str, subject: str, detail: str = "") -> ChangeLine:
        return ChangeLine(arch, solver.solver, change, kind, subject, detail)

    facts = [
        " -> ".join(state.replace("_", " ") for state in dict.fromkeys(solver.coverage) if state),
        " -> ".join(counted(count, "target") for count in dict.fromkeys(solver.targets) if count is not None),
        growth(*solver.packed_bytes),
    ]
    yield line(solver.change, "solver", solver.solver, "; ".join(facts))
    if solver.change != "changed":
        return
    yield from (line(change, "source", path) for change, paths in solver.sources.items() for path in paths)
    if solver.declaration:
        yield line("changed", "declaration", ", ".join(solver.declaration))
    for row in sorted(solver.tuning, key=lambda row: row.change):
        detail = [" -> ".join(map(choice_text, (row.old, row.new))), *device_texts(row)]
        yield line(row.change, "tuning", pairs(row.problem) if row.problem else "any problem", "; ".join(detail))
    for kind, by_change in (("config", solver.configs), ("problem", solver.problems)):
        yield from (line(change, kind, pairs(each)) for change, found in by_change.items() for each in found)
    for each in solver.objects:
        first, *others = each.targets
        subject = first + (f" and {len(others):,} more" if others else "")
        subject += f" ({each.source})" if each.source else ""
        yield line(each.change, "object", subject, "; ".join(_object_facts(each)))


def _object_facts(change: ObjectChange) -> Iterator[str]:
    if change.old and change.new:
        yield from _moved_figures(change.old, change.new)
    elif only := change.old or change.new:
        yield from (only.sha256[:SHORT_HASH], show_bytes(only.size))
        for figure in ("vgprs", "sgprs", "vgpr_spills", "sgpr_spills", "lds_bytes"):
            if most := max((getattr(entry, figure) for entry in only.entries.values()), default=0):
                yield f"{figure} {most}"


def _moved_figures(old: ObjectSummary, new: ObjectSummary) -> Iterator[str]:
    yield f"{old.sha256[:SHORT_HASH]} -> {new.sha256[:SHORT_HASH]}"
    if old.size != new.size:
        yield f"size {old.size} -> {new.size}"
    symbols = {**old.entries, **new.entries}
    for symbol in symbols:
        before, after = old.entries.get(symbol), new.entries.get(symbol)
        if before is None or after is None:
            yield f"entry {entry_name(symbol)} {Sides(before, after).change}"
            continue
        figures = [(name, getattr(before, name), getattr(after, name)) for name in _USE]
        if moved := [f"{figure} {was} -> {now}" for figure, was, now in figures if was != now]:
            yield (f"{entry_name(symbol)}: " if len(symbols) > 1 else "") + ", ".join(moved)


def _tool_change(sides: Sides[Mapping[str, object]]) -> str:
    old, new = sides
    if not (old and new):
        return " -> ".join(str(tool["version"] or "used") if tool else "not used" for tool in sides)

    def shown(tool: Mapping[str, object], key: str) -> str:
        return str(tool.get(key))[: SHORT_HASH if key == "fingerprint" else None]

    keys = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    return "; ".join(f"{key} {shown(old, key)} -> {shown(new, key)}" for key in keys)


def _setting(value: object) -> str:
    return (",".join(map(spell, value)) if isinstance(value, tuple) else spell(value or "")) or "none"
