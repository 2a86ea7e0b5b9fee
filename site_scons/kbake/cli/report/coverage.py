"""The map of solvers and archs. Each cell shows coverage and tuning, and is a button that says why."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

from kbake.archive import layout
from kbake.archive.diff import Diff
from kbake.archive.inventory import ArchInventory, SolverInventory
from kbake.archive.manifest import SolverSummary
from kbake.cli.report.markup import Html, tag
from kbake.cli.report.tables import Column, filter_words, table
from kbake.model.quantity import counted

_COVERAGE = {
    "complete": "every problem has a kernel",
    "partial": "some problems have no kernel",
    "not applicable": "the solver does not serve the arch",
    "not built": "the solver was left out of that archive",
    "gone": "only the earlier build has it",
}
_TUNING = {
    "tuned": "the arch has tuning of its own",
    "borrowed": "the arch uses another arch's tuning",
    "default only": "the arch has no tuning",
    "nothing to tune": "the solver has no parameters",
    "not known": "this format does not say what was tuned",
}


class State(NamedTuple):
    name: str
    """A key of one of the legends."""
    more: str = ""
    """What the cell shows after the name."""
    detail: str = ""
    """What only the explanation shows."""

    def __str__(self) -> str:
        return self.name + self.more


def tuning_of(arch: ArchInventory, solver: str, inventory: SolverInventory) -> State:
    summary = arch.solvers[solver]
    if arch.format != layout.FORMAT:
        return State("not known")
    if origins := summary.config_origins():
        return State("tuned" if "tuned" in origins else "default only")
    rows = {"tuned row": summary.tuned_rows, "borrowed row": summary.borrowed_rows}
    detail = " and ".join(counted(number, noun) for noun, number in rows.items() if number)
    detail += f"; models: {', '.join(summary.tuned_models)}" * bool(summary.tuned_models)
    if summary.tuned_rows:
        return State("tuned", "", detail)
    if summary.borrowed_rows:
        return State("borrowed", f" from {', '.join(sorted({row.donor for row in inventory.rows}))}", detail)
    return State("default only" if inventory.declaration.get("params") else "nothing to tune")


def coverage_map(
    archs: Mapping[str, ArchInventory],
    solvers: Sequence[str],
    tuning: Mapping[tuple[str, str], State],
    diff: Diff | None,
) -> list[Html]:
    changes = diff.archs if diff else ()
    gone = {(each.solver, arch.arch) for arch in changes for each in arch.solvers if each.change == "removed"}
    all_archs = [*archs, *(each.arch for each in changes if each.change == "removed")]
    rows, elements, explanations = [], [], []
    numbers, present = count(), set[str]()
    for name in sorted({*solvers, *(solver for solver, _ in gone)}):
        summaries = {arch: archs[arch].solvers.get(name) if arch in archs else None for arch in all_archs}
        description = next((each.description for each in summaries.values() if each), "")
        texts, cells = [], []
        for arch, summary in summaries.items():
            states = (
                _states(summary, tuning[name, arch])
                if summary
                else [State("gone" if (name, arch) in gone else "not built")]
            )
            identifier = f"why-{next(numbers)}"
            present.update(state.name for state in states)
            texts.append(", ".join(map(str, states)))
            spoken = f"{name} on {arch}: {texts[-1]}"
            cells.append(tag("td", tag("button", *map(_badge, states), popovertarget=identifier, aria_label=spoken)))
            explanations.append(
                _explanation(identifier, name, arch, description, states, summary.targets if summary else 0)
            )
        rows.append([name, *texts])
        elements.append(tag("tr", tag("th", name, scope="row", class_="name"), *cells))
    columns = [Column("Solver", "name"), *(Column(arch, is_arch=True) for arch in all_archs)]
    return [
        tag("p", "Each cell shows coverage above tuning. Choose a cell for the reason and the solver's description."),
        table("map", "the coverage map", columns, rows, elements),
        *(_legend(heading, meanings, present) for heading, meanings in (("Coverage", _COVERAGE), ("Tuning", _TUNING))),
        *explanations,
    ]


def _states(summary: SolverSummary, tuning: State) -> list[State]:
    """The coverage and, where there are kernels to tune, the tuning."""
    coverage = State(summary.coverage.replace("_", " "), "", summary.reason or "")
    return [coverage] if summary.coverage == "not_applicable" else [coverage, tuning]


def _badge(state: State) -> Html:
    return tag("span", state, class_=f"badge {state.name.replace(' ', '-')}")


def _legend(heading: str, meanings: Mapping[str, str], present: set[str]) -> Html:
    items = [tag("span", _badge(State(name)), f" {meaning}") for name, meaning in meanings.items() if name in present]
    return tag("p", tag("b", heading), *items, class_="legend") if items else Html()


def _explanation(
    identifier: str, solver: str, arch: str, description: str, states: Sequence[State], targets: int
) -> Html:
    """A popover, which the browser opens and closes by mouse, keyboard or touch, with or without scripts."""
    parts = [tag("h3", f"{solver} on {arch}", tabindex="-1", autofocus="autofocus")]
    parts += [tag("p", description, class_="description")] * bool(description)
    meanings = _COVERAGE | _TUNING
    for state in states:
        parts.append(
            tag("p", _badge(state), f" {meanings.get(state.name, '')}", f" ({state.detail})" * bool(state.detail))
        )
    if targets:
        words = filter_words(solver=solver, arch=arch)
        parts.append(tag("a", f"List its {counted(targets, 'target')}", href="#targets", data_filter=words))
    close = tag("button", "Close", popovertarget=identifier, popovertargetaction="hide")
    return tag("div", *parts, close, id=identifier, popover="auto", role="dialog", aria_label=f"{solver} on {arch}")
