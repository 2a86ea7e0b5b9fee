"""What a solver lost between two builds: problems that it served, and tuning. docs/nightly.md gives the rules."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice, product

from kbake.archive.inventory import Pairs, SolverInventory
from kbake.model.domain import spell

_COVERAGE_RANKS = {"not_applicable": 0, "partial": 1, "complete": 2}
_MOST_COMBINATIONS = 100_000


def coverage_losses(was: str, now: str | None, before: SolverInventory, after: SolverInventory) -> Iterator[str]:
    """`was` and `now` are the manifests' coverage; `now` is None where the solver is gone."""
    if _COVERAGE_RANKS.get(now or "", 0) < _COVERAGE_RANKS.get(was, 0):
        yield f"was {was}, and is {now.replace('_', ' ') if now else 'gone'}"
    elif was != "not_applicable":
        dropped = [
            ((name, value),)
            for name, values in before.choices.items()
            if name in after.choices
            for value in values
            if value not in after.choices[name]
        ]
        yield from (f"no longer takes {spelt(problem)}" for problem in dropped)
        refused = list(_refused(before, after))
        yield from (f"no longer applies to {spelt(problem)}" for problem in refused)
        # What was reported just now is not reported again for each problem that it takes away.
        compiled = {name for problem in before.problems for name, _ in problem}
        reported = [each for each in (*refused, *dropped) if compiled.issuperset(dict(each))]
        for problem in _unserved(before.problems, [*after.problems, *reported]):
            yield f"has no kernel for {spelt(problem)}"


def tuning_losses(before: SolverInventory, after: SolverInventory) -> Iterator[tuple[str, Pairs, str]]:
    """For each problem that has fallen back: a message, the problem, and the GPU model if only that has lost it."""
    own_before, own_after = (_TunedProblems(side, before.fields, borrowed=False) for side in (before, after))
    any_after = _TunedProblems(after, before.fields, borrowed=True)
    problems = dict.fromkeys(row.problem for row in before.rows)
    lost: dict[tuple[str, str], list[Pairs]] = defaultdict(list)
    for problem in problems:
        was_own = own_before.covers(problem)
        if not any_after.covers(problem):
            lost["is no longer tuned for" if was_own else "no longer borrows tuning for", ""].append(problem)
        elif was_own and not own_after.covers(problem):
            lost["has only borrowed tuning left for", ""].append(problem)
    for gpu in sorted({row.gpu for row in before.rows} - {""}):
        of_model = _TunedProblems(after, before.fields, borrowed=True, gpu=gpu)
        for problem in dict.fromkeys(row.problem for row in before.rows if row.gpu == gpu):
            if any_after.covers(problem) and not of_model.covers(problem):
                lost[f"has lost the tuning of the {gpu} for", gpu].append(problem)
    for (words, gpu), found in lost.items():
        yield from ((f"{words} {spelt(problem)}", problem, gpu) for problem in found)


class _TunedProblems:
    """The problems of a solver's tuning rows, at any CU count. Only the fields that `shared` names count."""

    def __init__(self, solver: SolverInventory, shared: frozenset[str], *, borrowed: bool, gpu: str = "") -> None:
        self._choices = solver.choices
        rows = (row for row in solver.rows if (borrowed or not row.donor) and gpu in ("", row.gpu))
        self._problems = {_only(row.problem, shared) for row in rows}
        self._filled = {frozenset(dict(problem)) for problem in self._problems}

    def covers(self, problem: Pairs) -> bool:
        """Whether one row matches all that the problem stands for, or one for each value of a field that it omits."""
        return self._has_row(problem) or any(
            all(self._has_row(tuple(sorted([*problem, (name, value)]))) for value in values)
            for name, values in self._choices.items()
            if name not in dict(problem)
        )

    def _has_row(self, problem: Pairs) -> bool:
        return any(_only(problem, fields) in self._problems for fields in self._filled)


def _refused(before: SolverInventory, after: SolverInventory) -> Iterator[Pairs]:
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
    return tuple([(name, value) for name, value in problem if name in fields])


def spelt(problem: Pairs) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in problem) or "any problem"
