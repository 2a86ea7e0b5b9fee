"""The page that `kbake report` writes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kbake.archive.inventory import Inventory, Slot, spills
from kbake.cli.changes import growth, lines, title
from kbake.cli.markup import Html, document, long_table, table, tag
from kbake.model.quantity import counted, show_bytes

Archs = Mapping[str, Inventory]

_STATES = {
    "tuned": "has tuning of its own",
    "borrowed": "uses another arch's tuning",
    "default only": "has no tuning",
    "partial": "some problems have no kernel",
    "not applicable": "does not serve the arch",
    "not built": "left out of that archive",
}


def render(archs: Archs, diff: Mapping[str, Any] | None) -> str:
    first = next(iter(archs.values()))
    heading = title(first._asdict())
    solvers = sorted({name for arch in archs.values() for name in arch.solvers})
    spilling = sorted(_spilling(archs), key=lambda row: -(row[4] + row[5]))
    held = [solver for arch in archs.values() for solver in arch.solvers.values()]
    totals = [
        counted(len(archs), "arch"),
        counted(len(solvers), "solver"),
        *(counted(sum(solver[f"{noun}s"] for solver in held), noun) for noun in ("target", "object")),
        show_bytes(sum(arch.size for arch in archs.values())),
    ]
    tools = dict.fromkeys(tool["version"] for arch in archs.values() for tool in arch.toolchain.values())
    sections = {
        "Coverage": _coverage(archs, solvers),
        **({"Changes": _changes(diff)} if diff else {}),
        "Sizes": _sizes(archs, solvers),
        "Spills": list(_spills(archs, spilling)),
    }
    return document(
        heading,
        tag("h1", heading),
        tag("p", " · ".join(totals), tag("small", "; ".join(filter(None, tools))), id="totals"),
        tag("nav", *(tag("a", name, href=f"#{name.lower()}") for name in sections), *_alerts(diff, len(spilling))),
        *(tag("section", tag("h2", name), *parts, id=name.lower()) for name, parts in sections.items()),
    )


def _alerts(diff: Mapping[str, Any] | None, spilling: int) -> Iterator[Html]:
    for key in ("lost_coverage", "new_spills"):
        if diff and diff[key]:
            yield tag("a", f"{key.replace('_', ' ')}: {len(diff[key]):,}", href="#changes", class_="alert")
    if spilling:
        yield tag("a", f"kernels that spill: {spilling:,}", href="#spills", class_="partial")


def _state(solver: Mapping[str, Any] | None) -> str:
    if not solver:
        return "not built"
    if solver["coverage"] != "complete":
        return str(solver["coverage"]).replace("_", " ")
    return "tuned" if solver["tuned_rows"] else "borrowed" if solver["borrowed_rows"] else "default only"


def _coverage(archs: Archs, solvers: list[str]) -> list[Html]:
    def cell(solver: Mapping[str, Any] | None) -> Html:
        facts = solver or {}
        counts = [
            counted(facts[key], key.replace("_", " ")[:-1])
            for key in ("targets", "tuned_rows", "borrowed_rows")
            if facts.get(key)
        ]
        state, hint = _state(solver), "; ".join(filter(None, [*counts, facts.get("reason")]))
        return tag("td", state, class_=state.replace(" ", "-"), title=hint)

    rows = [
        tag("tr", tag("th", name, scope="row"), *(cell(arch.solvers.get(name)) for arch in archs.values()))
        for name in solvers
    ]
    present = {_state(arch.solvers.get(name)) for arch in archs.values() for name in solvers}
    legend = [
        tag("span", tag("b", state, class_=state.replace(" ", "-")), f" {meaning}")
        for state, meaning in _STATES.items()
        if state in present
    ]
    return [table(["solver", *archs], rows, "map"), tag("p", *legend, class_="legend")]


def _sizes(archs: Archs, solvers: list[str]) -> list[Html]:
    packed: Counter[str] = Counter()
    unpacked: Counter[str] = Counter()
    for arch in archs.values():
        for name, solver in arch.solvers.items():
            packed[name] += solver["packed_bytes"]
            unpacked[name] += solver["object_bytes"]
    largest = max([1, *packed.values()])

    def row(name: str) -> Html:
        bar = tag("div", style=f"width:{packed[name] / largest:.1%}")
        each = (show_bytes(a.solvers[name]["packed_bytes"]) if name in a.solvers else "" for a in archs.values())
        cells = (bar, show_bytes(packed[name]), show_bytes(unpacked[name]), *each)
        return tag("tr", tag("th", name, scope="row"), *(tag("td", cell) for cell in cells))

    rows = map(row, sorted(solvers, key=lambda name: -packed[name]))
    return [table(["solver", "", "packed", "unpacked", *archs], rows, "sizes")]


def _spills(archs: Archs, rows: Sequence[Sequence[object]]) -> Iterator[Html]:
    unknown = [name for name in archs if name.startswith("sm_")]
    if rows:
        yield long_table(("arch", "target", "source", "entry", "VGPRs", "SGPRs", "scratch bytes"), rows, "spills")
    elif len(unknown) < len(archs):
        yield tag("p", "No AMD kernel spills registers." if unknown else "No kernel spills registers.")
    if unknown:
        yield tag("p", f"NVIDIA objects do not record their spills, so those of {', '.join(unknown)} are not known.")


def _spilling(archs: Archs) -> Iterator[tuple[str, str, str, str, int, int, int]]:
    """Each entry point that spills, once, under the first target that uses its object."""
    for arch in archs.values():
        for name in arch.solvers:
            held = arch.holdings(name)
            first: dict[str, Slot] = {}
            for slot, built in held.slots.items():
                first.setdefault(built.sha256, slot)
            for sha256, slot in first.items():
                for entry, figures in held.objects[sha256].entries.items():
                    if spills(figures):
                        counts = (figures["vgpr_spills"], figures["sgpr_spills"], figures["scratch_bytes"])
                        yield (arch.arch, held.name(slot), slot.source, entry, *counts)


def _changes(diff: Mapping[str, Any]) -> list[Html]:
    parts = [tag("p", f"Since {title(diff['old'])}: {growth(diff['old']['size'], diff['new']['size'])}")]
    for key in ("lost_coverage", "new_spills"):
        if diff[key]:
            parts.append(long_table([key.replace("_", " ")], [[each] for each in diff[key]], "losses"))
    rows = list(lines(diff))
    header = ("arch", "solver", "change", "kind", "what", "detail")
    return [*parts, long_table(header, rows, "changes") if rows else tag("p", "No change.")]
