"""What changed between two builds of a package, as the plain data that docs/nightly.md describes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, product
from typing import Any

from kbake.archive.inventory import Built, Holdings, Inventory, Pairs, Slot, spills
from kbake.model.domain import spell
from kbake.model.errors import KbakeError

_COVERAGE = ("not_applicable", "partial", "complete")
_MOST_COMBINATIONS = 100_000


def compare(old: Mapping[str, Inventory], new: Mapping[str, Inventory]) -> dict[str, Any]:
    """Every arch is listed, for its size. Below it, only what differs is."""
    before, after = _package(old.values()), _package(new.values())
    if before["format"] != after["format"]:
        raise KbakeError(
            f"the old build is in {before['format']} format and the new one in {after['format']}; "
            "give two of one format"
        )
    comparison = _Comparison()
    archs = [comparison.arch(arch, old.get(arch), new.get(arch)) for arch in sorted({*old, *new})]
    return {
        "old": before,
        "new": after,
        "changed": any(arch["change"] != "same" for arch in archs),
        "archs": archs,
        "lost_coverage": comparison.lost,
        "new_spills": comparison.spills,
    }


class _Comparison:
    def __init__(self) -> None:
        self.lost: list[str] = []
        self.spills: list[str] = []

    def arch(self, arch: str, old: Inventory | None, new: Inventory | None) -> dict[str, Any]:
        names = sorted({name for side in (old, new) if side for name in side.solvers})
        solvers = [solver for name in names if (solver := self._solver(f"{arch}: {name}", name, old, new))]
        toolchain = _differences(old.toolchain, new.toolchain) if old and new else {}
        settings = _differences(old.settings, new.settings) if old and new else {}
        if not new:
            self.lost.append(f"{arch} is gone")
        return {
            "arch": arch,
            "change": _change(old, new) if solvers or toolchain or settings or not (old and new) else "same",
            "size": {"old": old and old.size, "new": new and new.size},
            "toolchain": toolchain,
            "settings": settings,
            "solvers": solvers,
        }

    def _solver(self, place: str, name: str, *sides: Inventory | None) -> dict[str, Any] | None:
        old, new = (side.solvers.get(name, {}) if side else {} for side in sides)
        before = after = Holdings()
        if old.get("fingerprint", "old") != new.get("fingerprint", "new"):
            before, after = (side.holdings(name) if side and name in side.solvers else Holdings() for side in sides)
        sources = [{each["path"]: each["sha256"] for each in side.get("sources", ())} for side in (old, new)]
        lists: dict[str, Any] = {
            "declaration": list(_differences(before.declaration, after.declaration)) if old and new else [],
            "objects": list(self._objects(place, before, after)),
        }
        edits = _differences(*sources)
        groups: dict[str, dict[str, Any]] = {
            "sources": {
                change: [path for path, hashes in edits.items() if _change(**hashes) == change]
                for change in ("added", "removed", "changed")
            },
            "configs": _added_and_removed(before.configs, after.configs),
            "problems": _added_and_removed(before.problems, after.problems),
            "tuning_rows": {
                "added": len(after.rows.keys() - before.rows.keys()),
                "removed": len(before.rows.keys() - after.rows.keys()),
                "changed": sum(before.rows.get(key, config) != config for key, config in after.rows.items()),
            },
        }
        if old and sides[1]:
            self.lost += (f"{place} {loss}" for loss in _losses(old, new, before, after))
        figures = {
            key: {"old": old.get(key), "new": new.get(key)}
            for key in ("coverage", "targets", "object_bytes", "packed_bytes")
        }
        differs = any(lists.values()) or any(each for group in groups.values() for each in group.values())
        if not differs and old.get("coverage") == new.get("coverage"):
            return None
        return {"solver": name, "change": _change(old, new), **figures, **groups, **lists}

    def _objects(self, place: str, before: Holdings, after: Holdings) -> Iterator[dict[str, Any]]:
        """An object is changed where its slot has other bytes; a new slot for known bytes adds none."""
        moves: dict[tuple[str | None, str | None], list[Slot]] = defaultdict(list)
        for slot, built in after.slots.items():
            if slot in before.slots and before.slots[slot].sha256 != built.sha256:
                moves[before.slots[slot].sha256, built.sha256].append(slot)
        accounted = {sha256 for pair in moves for sha256 in pair} | (before.objects.keys() & after.objects.keys())
        for held in (after, before):
            for slot, built in held.slots.items():
                if built.sha256 not in accounted:
                    moves[(None, built.sha256) if held is after else (built.sha256, None)].append(slot)
        for (was, now), slots in moves.items():
            old, new = before.objects.get(was or ""), after.objects.get(now or "")
            targets = list(dict.fromkeys(map((after if new else before).name, slots)))
            if new:
                self.spills += (f"{place}: {targets[0]}: {each}" for each in _new_spills(old, new))
            yield {
                "change": _change(old, new),
                "source": slots[0].source,
                "targets": targets,
                "old": old and old._asdict(),
                "new": new and new._asdict(),
            }


def _losses(old: Mapping[str, Any], new: Mapping[str, Any], before: Holdings, after: Holdings) -> Iterator[str]:
    """A dropped tuning row is no loss while a default serves its problem."""
    was, now = old["coverage"], new.get("coverage", "not_applicable")
    if _COVERAGE.index(now) < _COVERAGE.index(was):
        yield f"was {was}, and is {now.replace('_', ' ') if new else 'gone'}"
    elif was != "not_applicable":
        dropped = {
            (name, value): None
            for name, values in before.choices.items()
            if name in after.choices
            for value in values
            if value not in after.choices[name]
        }
        yield from (f"no longer takes {_spelt([pair])}" for pair in dropped)
        refused = list(_refused(before, after))
        yield from (f"no longer applies to {_spelt(problem) or 'any problem'}" for problem in refused)
        # What was reported just now is not reported again for each problem that it takes away.
        compiled = {name for problem in before.problems for name, _ in problem}
        reported = [each for each in (*refused, *zip(dropped)) if compiled.issuperset(dict(each))]
        for problem in _unserved(before.problems, [*after.problems, *reported]):
            yield f"has no kernel for {_spelt(problem) or 'any problem'}"


def _refused(before: Holdings, after: Holdings) -> Iterator[Pairs]:
    """The finite values that `applies` let through and now refuses. A condition on an open field stays undecided."""
    if all(before.declaration.get(part) == after.declaration.get(part) for part in ("applies", "let")):
        return
    names = sorted(before.choices.keys() & after.choices.keys() & (before.applies_reads | after.applies_reads))
    axes = [[value for value in before.choices[name] if value in after.choices[name]] for name in names]
    for values in islice(product(*axes), _MOST_COMBINATIONS):
        problem = dict(zip(names, values, strict=True))
        if after.applies(problem) is False and before.applies(problem) is not False:
            yield tuple(problem.items())


def _unserved(old: Iterable[Pairs], new: Iterable[Pairs]) -> Iterator[Pairs]:
    """The old problems that no new one agrees with, on the fields that both compile in."""
    by_fields: dict[frozenset[str], list[Pairs]] = defaultdict(list)
    for problem in new:
        by_fields[frozenset(dict(problem))].append(problem)
    views: dict[tuple[frozenset[str], frozenset[str]], set[Pairs]] = {}
    for problem in old:
        own = frozenset(dict(problem))
        for fields, problems in by_fields.items():
            if (own, fields) not in views:
                views[own, fields] = {_only(each, own) for each in problems}
            if _only(problem, fields) in views[own, fields]:
                break
        else:
            yield problem


def _only(problem: Pairs, fields: frozenset[str]) -> Pairs:
    return tuple(pair for pair in problem if pair[0] in fields)


def _new_spills(old: Built | None, new: Built) -> Iterator[str]:
    for entry, figures in new.entries.items():
        was = spills(old.entries.get(entry, {})) if old else 0
        if spills(figures) > was:
            yield f"{entry} spills {spills(figures)} registers, up from {was}"


def _package(archs: Iterable[Inventory]) -> dict[str, Any]:
    first, *rest = archs
    size = first.size + sum(each.size for each in rest)
    return {"format": first.format, "name": first.name, "version": first.version, "size": size}


def _change(old: object, new: object) -> str:
    return "changed" if old and new else "added" if new else "removed"


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    keys = dict.fromkeys([*old, *new])
    return {key: {"old": old.get(key), "new": new.get(key)} for key in keys if old.get(key) != new.get(key)}


def _added_and_removed(old: Mapping[Pairs, Any], new: Mapping[Pairs, Any]) -> dict[str, list[Any]]:
    """The empty config or problem is no news: it comes and goes with its solver."""
    return {
        "added": [value for key, value in new.items() if key and key not in old],
        "removed": [value for key, value in old.items() if key and key not in new],
    }


def _spelt(pairs: Iterable[tuple[str, object]]) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in pairs)
