"""The map of solvers and archs. Each cell shows coverage and tuning, and is a button that says why."""

from collections.abc import Mapping, Sequence
from itertools import count

from kbake.archive.inventory import ArchInventory
from kbake.archive.manifest import SolverSummary
from kbake.cli.report.markup import Html, tag
from kbake.cli.report.tables import Column, table
from kbake.model.quantity import counted

_COVERAGE = {
    "complete": "every problem has a kernel",
    "partial": "some problems have no kernel",
    "not applicable": "the solver does not serve the arch",
    "not built": "the solver was left out of that archive",
}
_TUNING = {
    "tuned": "the arch has tuning of its own",
    "borrowed": "the arch uses another arch's tuning",
    "default only": "the arch has no tuning",
}


def coverage_map(archs: Mapping[str, ArchInventory], solvers: Sequence[str]) -> list[Html]:
    rows, elements, explanations = [], [], []
    numbers, present = count(), set()
    for name in solvers:
        summaries = {arch: inventory.solvers.get(name) for arch, inventory in archs.items()}
        description = next((each.description for each in summaries.values() if each), "")
        texts, cells = [], []
        for arch, summary in summaries.items():
            states, identifier = _states(summary), f"why-{next(numbers)}"
            present.update(states)
            texts.append(", ".join(states))
            spoken = f"{name} on {arch}: {', '.join(states)}"
            cells.append(tag("td", tag("button", *map(_badge, states), popovertarget=identifier, aria_label=spoken)))
            explanations.append(_explanation(identifier, name, arch, description, summary))
        rows.append([name, *texts])
        elements.append(tag("tr", tag("th", name, scope="row", class_="name"), *cells))
    columns = [Column("Solver", "name"), *map(Column, archs)]
    return [
        tag("p", "Each cell shows coverage above tuning. Choose a cell for the reason and the solver's description."),
        table("map", "the coverage map", columns, rows, elements),
        *(_legend(heading, meanings, present) for heading, meanings in (("Coverage", _COVERAGE), ("Tuning", _TUNING))),
        *explanations,
    ]


def _states(summary: SolverSummary | None) -> list[str]:
    """The coverage and, where there are kernels to tune, the tuning."""
    if not summary:
        return ["not built"]
    if summary.coverage == "not_applicable":
        return ["not applicable"]
    return [
        summary.coverage,
        "tuned" if summary.tuned_rows else "borrowed" if summary.borrowed_rows else "default only",
    ]


def _details(summary: SolverSummary | None) -> list[str]:
    """What there is to add to each of the states."""
    if not summary:
        return [""]
    rows = {"tuned row": summary.tuned_rows, "borrowed row": summary.borrowed_rows}
    tuning = " and ".join(counted(number, noun) for noun, number in rows.items() if number)
    return [summary.reason or "", tuning + f"; models: {', '.join(summary.tuned_models)}" * bool(summary.tuned_models)]


def _badge(state: str) -> Html:
    return tag("span", state, class_=f"badge {state.replace(' ', '-')}")


def _legend(heading: str, meanings: Mapping[str, str], present: set[str]) -> Html:
    items = [tag("span", _badge(state), f" {meaning}") for state, meaning in meanings.items() if state in present]
    return tag("p", tag("b", heading), *items, class_="legend") if items else Html()


def _explanation(identifier: str, solver: str, arch: str, description: str, summary: SolverSummary | None) -> Html:
    """A popover, which the browser opens and closes by mouse, keyboard or touch, with or without scripts."""
    parts = [tag("h3", f"{solver} on {arch}"), tag("p", description, class_="description") if description else Html()]
    meanings = _COVERAGE | _TUNING
    for state, detail in zip(_states(summary), _details(summary), strict=False):
        parts.append(tag("p", _badge(state), f" {meanings.get(state, '')}", f" ({detail})" * bool(detail)))
    if summary and summary.targets:
        words = f'solver="{solver}" arch="{arch}"' if " " in solver + arch else f"solver={solver} arch={arch}"
        parts.append(tag("a", f"List its {counted(summary.targets, 'target')}", href="#targets", data_filter=words))
    close = tag("button", "Close", popovertarget=identifier, popovertargetaction="hide", autofocus="autofocus")
    return tag("div", *parts, close, id=identifier, popover="auto", role="dialog", aria_label=f"{solver} on {arch}")
