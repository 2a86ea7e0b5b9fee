"""The tuning rows that one arch uses, in order of precedence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

from kbake.declare.tables import Row
from kbake.model.arch import Arch
from kbake.model.errors import DeclarationError, Mistakes
from kbake.model.solver import Pattern, Solver
from kbake.plan.checks import show

MAX_SHAPES = 256

Shape = tuple[bool, ...]
"""Which of a row's problem cells are filled."""


def winning_rows(solver: Solver, rows: Iterable[Row], arch: Arch) -> list[Row]:
    """The arch's own rows, then its donors', the most specific first, without those that a faster beats.

    The order depends on what the rows say, never on how the files arrange them.
    """
    order = {name: n for n, name in enumerate((arch.target.processor, *arch.donors))}
    groups: dict[Any, dict[Shape, dict[Pattern, list[Row]]]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        if row.arch.processor in order and row.arch.features_fit(arch.target):
            shape = tuple([value is not None for value in row.problem])
            rank = (order[row.arch.processor], -sum(shape), -row.arch.specificity, row.num_cu or 0)
            groups[rank][shape].setdefault(row.problem, []).append(row)
    mistakes = Mistakes()
    winners: list[Row] = []
    for rank in sorted(groups):
        shapes = {
            shape: [_fastest(solver, rivals, mistakes) for rivals in patterns.values()]
            for shape, patterns in groups[rank].items()
        }
        group = sorted((row for each in shapes.values() for row in each), key=lambda row: repr(row.problem))
        if len(shapes) > 1:
            _check_overlaps(solver, shapes, winners, mistakes)
            group.sort(key=lambda row: row.time_ms)
        winners += group
    mistakes.check()
    return winners


def _fastest(solver: Solver, rivals: list[Row], mistakes: Mistakes) -> Row:
    if len(rivals) == 1:
        return rivals[0]
    best = min(rivals, key=lambda row: row.time_ms)
    for row in rivals:
        if row.time_ms == best.time_ms and row.config != best.config:
            mistakes.add(_disagreement(solver, row, best))
    return best


def _check_overlaps(
    solver: Solver, shapes: dict[Shape, list[Row]], more_specific: Sequence[Row], mistakes: Mistakes
) -> None:
    """Finds rows that leave different cells empty, meet at some problem, and tie there."""
    first = next(iter(shapes.values()))[0]
    if len(shapes) > MAX_SHAPES:
        raise DeclarationError(f"{first.path}: over {MAX_SHAPES} patterns of empty cells; fill more in")
    settled = {row.problem for row in more_specific if row[:2] == first[:2]}
    for (shape, rows), (other_shape, others) in combinations(shapes.items(), 2):
        shared = [n for n, filled in enumerate(shape) if filled and other_shape[n]]
        meetings: dict[Any, dict[Any, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            meetings[row.time_ms, *(row.problem[n] for n in shared)][row.config].append(row)
        for other in others:
            by_config = meetings[other.time_ms, *(other.problem[n] for n in shared)]
            for row in (row for config, each in by_config.items() if config != other.config for row in each):
                met = tuple(b if a is None else a for a, b in zip(row.problem, other.problem, strict=True))
                if met not in settled:
                    mistakes.add(_disagreement(solver, other, row))
                    break


def _disagreement(solver: Solver, row: Row, other: Row) -> str:
    return (
        f"{row.path}:{row.line}: {show(solver.named(row.config))} disagrees with {other.path}:{other.line} "
        f"({show(solver.named(other.config))}) for the same problem; remove one, or give them different time_ms"
    )
