"""A diff in words, for the terminal and for the report."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kbake.cli.display import pairs
from kbake.model.domain import spell
from kbake.model.quantity import counted, show_bytes


class Line(NamedTuple):
    arch: str
    solver: str
    change: str
    kind: str
    subject: str = ""
    detail: str = ""


def lines(diff: Mapping[str, Any]) -> Iterator[Line]:
    """An arch or solver that came or went is one line, without all that it holds."""
    for arch in diff["archs"]:
        name = arch["arch"]
        if arch["change"] != "same":
            yield Line(name, "", arch["change"], "arch", name, growth(**arch["size"]))
        for tool, sides in arch["toolchain"].items():
            yield Line(name, "", "changed", "toolchain", tool, _tools(**sides))
        for setting, sides in arch["settings"].items():
            yield Line(name, "", "changed", "setting", setting, " -> ".join(map(_setting, sides.values())))
        for solver in arch["solvers"] if arch["change"] == "changed" else ():
            yield from (Line(name, solver["solver"], *rest) for rest in _solver(solver))


def title(package: Mapping[str, Any]) -> str:
    return " ".join(filter(None, (package["name"], package["version"]))) or package["format"]


def growth(old: int | None, new: int | None) -> str:
    if old is None or new is None or old == new:
        return show_bytes(old or new or 0)
    share = f", {(new - old) / old:+.1%}" if old else ""
    return f"{show_bytes(old)} -> {show_bytes(new)} ({'+' * (new > old)}{show_bytes(new - old)}{share})"


def _solver(solver: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    coverage, targets = (dict.fromkeys(solver[key].values()) for key in ("coverage", "targets"))
    facts = [
        " -> ".join(state.replace("_", " ") for state in coverage if state),
        " -> ".join(counted(count, "target") for count in targets if count is not None),
        growth(**solver["packed_bytes"]),
    ]
    yield solver["change"], "solver", solver["solver"], "; ".join(facts)
    if solver["change"] != "changed":
        return
    yield from ((change, "source", path) for change, paths in solver["sources"].items() for path in paths)
    if solver["declaration"]:
        yield "changed", "declaration", ", ".join(solver["declaration"])
    yield from ((change, "tuning", counted(count, "row")) for change, count in solver["tuning_rows"].items() if count)
    for kind in ("config", "problem"):
        for change, found in solver[f"{kind}s"].items():
            yield from ((change, kind, pairs(each)) for each in found)
    for each in solver["objects"]:
        first, *others = each["targets"]
        subject = first + (f" and {len(others):,} more" if others else "")
        subject += f" ({each['source']})" if each["source"] else ""
        yield each["change"], "object", subject, "; ".join(_figures(each["old"], each["new"]))


def _figures(old: Any, new: Any) -> Iterator[str]:
    if not (old and new):
        built = old or new
        yield show_bytes(built["size"])
        for key in ("vgprs", "sgprs", "vgpr_spills", "sgpr_spills", "lds_bytes"):
            if most := max((figures.get(key, 0) for figures in built["entries"].values()), default=0):
                yield f"{key} {most}"
        return
    yield f"{old['sha256'][:12]} -> {new['sha256'][:12]}"
    if old["size"] != new["size"]:
        yield f"size {old['size']} -> {new['size']}"
    entries = dict.fromkeys([*old["entries"], *new["entries"]])
    for entry in entries:
        before, after = old["entries"].get(entry), new["entries"].get(entry)
        if before is None or after is None:
            yield f"entry {entry} {'removed' if after is None else 'added'}"
        elif moved := [f"{key} {before.get(key, 0)} -> {n}" for key, n in after.items() if before.get(key, 0) != n]:
            yield (f"{entry}: " if len(entries) > 1 else "") + ", ".join(moved)


def _tools(old: Any, new: Any) -> str:
    if not (old and new):
        return " -> ".join(tool["version"] or "used" if tool else "not used" for tool in (old, new))
    keys = [key for key in dict.fromkeys([*old, *new]) if old.get(key) != new.get(key)]
    return "; ".join(
        f"{key} " + " -> ".join(str(tool.get(key))[: 12 if key == "fingerprint" else None] for tool in (old, new))
        for key in keys
    )


def _setting(value: object) -> str:
    return (",".join(map(spell, value)) if isinstance(value, list) else spell(value or "")) or "none"
