"""Why each target is in an archive, worked out from the index's tuning rows and defaults."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from kbake.archive.index import Index, StoredTarget
from kbake.model.arch import Arch
from kbake.model.expression import ExpressionError
from kbake.model.provided import STATED_PARAMETERS
from kbake.model.solver import Config, Pattern, Solver
from kbake.model.tuning import Tuned, count_distance

_Mask = tuple[bool, ...]
"""A mask says, for each problem field, whether a pattern gives it a value."""


def target_origins(index: Index, arch: Arch) -> list[str]:
    """Gives, for each target, the best reason for which selection can return it, in the words of `Solution.origin`.

    That is "tuned", "borrowed" or "default", and "packaged" where a caller has to ask for the config by name.
    """
    solver, targets = index.solver, index.targets
    if tuple(param.name for param in solver.params) in STATED_PARAMETERS:
        return [str(target.config[1]) for target in targets]
    origins = ["packaged"] * len(targets)
    defaults = {rule.config for rule in solver.defaults}
    for number, target in enumerate(targets):
        if target.config in defaults and _is_default(solver, arch, target):
            origins[number] = "default"
    for row, number in _rows_in_use(index):
        if origins[number] != "tuned":
            origins[number] = "borrowed" if row.donor else "tuned"
    return origins


def _is_default(solver: Solver, arch: Arch, target: StoredTarget) -> bool:
    """Whether a rule may give the target's config, before another rule is certain to be taken."""
    known = {**arch.values, **solver.known_fields(target.problem)}
    if solver.compiles_num_cu:
        known["num_cu"] = target.counts[0]
    for rule in solver.defaults:
        scope = solver.scope(known, rule.config)
        with suppress(ExpressionError):  # a rule that cannot be evaluated for these values gives nothing for them
            holds = rule.when.holds(scope)
            if rule.config == target.config and holds is not False:
                return True
            if holds and solver.is_valid(rule.config, scope):
                break
    return False


def _rows_in_use(index: Index) -> Iterator[tuple[Tuned, int]]:
    """Each row with the number of each target that serves it."""
    finder = _TargetFinder(index.targets)
    if not index.solver.compiles_num_cu:
        yield from ((row, number) for row in index.rows() for number in finder.serving(row))
        return
    rivals: dict[tuple[str, str, Pattern], list[Tuned]] = defaultdict(list)
    for row in index.rows():
        rivals[row.donor, row.gpu, row.problem].append(row)
    for rows in rivals.values():
        for count in index.counts:
            # Of the rows for one problem, a CU count takes the nearest that has a kernel for it.
            for row in sorted(rows, key=lambda row: count_distance(row.num_cu, count)):
                if numbers := [n for n in finder.serving(row) if count in index.targets[n].counts]:
                    yield from ((row, number) for number in numbers)
                    break


class _TargetFinder:
    """Finds the targets that have a row's config, and agree with it in the fields that both give."""

    def __init__(self, targets: Sequence[StoredTarget]) -> None:
        self._targets = targets
        self._by_mask: dict[_Mask, list[int]] = defaultdict(list)
        for number, target in enumerate(targets):
            self._by_mask[_mask(target.problem)].append(number)
        self._tables: dict[tuple[_Mask, _Mask], dict[tuple[Config, Pattern], list[int]]] = {}

    def serving(self, row: Tuned) -> Iterator[int]:
        for mask in self._by_mask:
            shared = _only(row.problem, mask)
            yield from self._table(mask, _mask(shared)).get((row.config, shared), ())

    def _table(self, mask: _Mask, shared: _Mask) -> dict[tuple[Config, Pattern], list[int]]:
        if (mask, shared) not in self._tables:
            table = self._tables[mask, shared] = defaultdict(list)
            for number in self._by_mask[mask]:
                target = self._targets[number]
                table[target.config, _only(target.problem, shared)].append(number)
        return self._tables[mask, shared]


def _mask(pattern: Pattern) -> _Mask:
    return tuple([value is not None for value in pattern])


def _only(pattern: Pattern, mask: _Mask) -> Pattern:
    return tuple([value if kept else None for value, kept in zip(pattern, mask, strict=True)])
