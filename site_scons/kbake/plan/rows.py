"""The tuning rows that one arch could use, in order of precedence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from operator import attrgetter
from typing import NamedTuple

from kbake.declare.tables import Row
from kbake.model.arch import Arch
from kbake.model.errors import DeclarationError, Mistakes
from kbake.model.solver import Config, Pattern, Solver
from kbake.model.target import TargetId
from kbake.plan.checks import show

MAX_SHAPES = 256

Shape = tuple[bool, ...]
"""Which of a row's problem cells are filled."""


class _Rank(NamedTuple):
    """Rows of a lower rank come first. Within one rank, the faster do."""

    donor: int
    """The donor's rank, which is 0 for the arch's own rows."""
    empty_cells: int
    unstated_features: int
    num_cu: int
    gpu: str


def rows_in_order(solver: Solver, rows: Iterable[Row], arch: Arch) -> list[Row]:
    """The arch's own rows, then its donors'. Of one processor's, the most specific come first, then the fastest.

    The order depends on what the rows say, never on how the files arrange them.
    """
    donors = {name: n for n, name in enumerate((arch.target.processor, *arch.donors))}
    groups: dict[tuple[TargetId, int, int | None, str], list[Row]] = defaultdict(list)
    for row in rows:
        groups[row.arch, row.problem.count(None), row.num_cu, row.gpu].append(row)
    ranks = {
        _Rank(donors[target.processor], empty_cells, -target.specificity, num_cu or 0, gpu): group
        for (target, empty_cells, num_cu, gpu), group in groups.items()
        if target.processor in donors and target.features_fit(arch.target)
    }
    tie_order = _by_numbers if solver.nearest and solver.nearest.ties else _by_text
    mistakes = Mistakes()
    ordered: list[Row] = []
    for rank in sorted(ranks):
        fastest, slower = _fastest_and_slower(solver, ranks[rank], mistakes)
        group = [*sorted(fastest, key=tie_order), *slower]
        if rank.empty_cells and len(shapes := _by_shape(fastest)) > 1:
            _check_overlaps(solver, shapes, ordered, mistakes)
            group.sort(key=lambda row: row.time_ms)
        ordered += group
    mistakes.check()
    return ordered


def fastest_rows(ordered: Sequence[Row]) -> Iterable[Row]:
    """Keeps, of rows in order of precedence, the first for each arch, CU count, model and problem."""
    return {(row.arch, row.num_cu, row.gpu, row.problem): row for row in reversed(ordered)}.values()


def _by_text(row: Row) -> tuple[object, ...]:
    return (repr(row.problem),)


def _by_numbers(row: Row) -> tuple[object, ...]:
    return tuple([(0, cell) if isinstance(cell, int) else (1, repr(cell)) for cell in row.problem])


def _fastest_and_slower(solver: Solver, rows: Sequence[Row], mistakes: Mistakes) -> tuple[list[Row], list[Row]]:
    """The fastest row for each problem, which must have no tie; and the other rows, the faster first."""
    fastest: dict[Pattern, Row] = {}
    slower = []
    for row in sorted(rows, key=lambda row: row.time_ms):
        best = fastest.setdefault(row.problem, row)
        if row is best or row.config == best.config:
            continue
        if row.time_ms == best.time_ms:
            mistakes.add(_disagreement(solver, row, best))
        slower.append(row)
    return list(fastest.values()), sorted(slower, key=lambda row: (row.time_ms, repr((row.problem, row.config))))


def _by_shape(rows: Iterable[Row]) -> dict[Shape, list[Row]]:
    shapes: dict[Shape, list[Row]] = defaultdict(list)
    for row in rows:
        shapes[tuple([value is not None for value in row.problem])].append(row)
    return shapes


def _check_overlaps(
    solver: Solver, shapes: dict[Shape, list[Row]], more_specific: Sequence[Row], mistakes: Mistakes
) -> None:
    """Finds rows that leave different cells empty, both match some problem, and tie there."""
    first = next(iter(shapes.values()))[0]
    if len(shapes) > MAX_SHAPES:
        raise DeclarationError(f"{first.path}: over {MAX_SHAPES} patterns of empty cells; fill more in")
    device = attrgetter("arch", "num_cu", "gpu")
    settled = {row.problem for row in more_specific if device(row) == device(first)}
    for (shape, rows), (other_shape, others) in combinations(shapes.items(), 2):
        shared = [n for n, filled in enumerate(shape) if filled and other_shape[n]]
        ties: dict[tuple[float, Pattern], dict[Config, list[Row]]] = defaultdict(lambda: defaultdict(list))
        for row in rows:
            ties[row.time_ms, tuple(row.problem[n] for n in shared)][row.config].append(row)
        for other in others:
            by_config = ties[other.time_ms, tuple(other.problem[n] for n in shared)]
            for row in (row for config, each in by_config.items() if config != other.config for row in each):
                both = tuple(b if a is None else a for a, b in zip(row.problem, other.problem, strict=True))
                if both not in settled:
                    mistakes.add(_disagreement(solver, other, row))
                    break


def _disagreement(solver: Solver, row: Row, other: Row) -> str:
    return (
        f"{row.path}:{row.line}: {show(solver.named(row.config))} disagrees with {other.path}:{other.line} "
        f"({show(solver.named(other.config))}) for the same problem; remove one, or give them different time_ms"
    )
