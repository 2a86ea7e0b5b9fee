"""Seeded solvers, planned and packed, against a slow selector that reads the declarations with nothing pruned.

The selector shares no code with kbake: it has Python evaluate the expressions, and tries every problem of a range
that holds each case that the expressions can tell apart. KBAKE_TEST_SEED and KBAKE_TEST_SOLVERS choose the run.
"""

import json
import os
import random
from collections import Counter
from functools import cache
from itertools import product
from typing import NamedTuple

import pytest

import kbake
import planning

SEED = int(os.environ.get("KBAKE_TEST_SEED", 1))
SOLVERS = int(os.environ.get("KBAKE_TEST_SOLVERS", 60))

PROBLEMS = list(product(range(-3, 10), (0, 1), "ab"))  # n, m, kind
COUNTS = (10, 30, 40, 45, 90)
APPLIES = ["True", "True", "n > 0", "n % 2 == 0", "min(n, m) > 0", "kind == 'a' or n > 2", "num_cu < 40"]
VALID = [
    *("n % t == 0", "n % t == 0", "n >= t", "t == 1 or m > 0", "t < 4 or kind == 'a'", "t == 1 or num_cu >= 20 * t"),
    *("num_cu >= 20 * t", "t != 2 or not even", "t == 1 or n not in [4, 2]", "t < 4 or n <= 4"),
]
WHEN = ["True", "n > 4", "n % 4 == 0", "even", "m > 0", "kind == 'b'", "num_cu > 40", "not n & 1 and n < 3"]
DEFINES = [
    *("0", "0", "kind", "num_cu", "num_cu", "even", "n % 4 == 0", "n % 2", "not m > 0", "t if n > 4 else 1"),
    *("n > 2 and even", "'x' + str(n % t)", "n", "n if t == 4 else 0"),
]
ARCHS = [
    (planning.arch("gfx90a", (30, 90)), ["gfx90a"], ["gfx90a", "gfx90a", "gfx908", "gfx1100"]),
    (planning.arch("gfx90a:xnack-", (45,)), ["gfx90a:xnack-"], ["gfx90a", "gfx90a:xnack-", "gfx90a:xnack+", "gfx908"]),
    (
        planning.arch("gfx11-generic", (30,), None, ("gfx1100", "gfx1101")),
        ["gfx1100", "gfx1101"],
        ["gfx11-generic", "gfx1100", "gfx1101"],
    ),
]


class Row(NamedTuple):
    arch: str
    num_cu: int | None
    cells: tuple
    t: int
    time: int
    gpu: str

    @property
    def processor(self):
        return self.arch.partition(":")[0]


@cache
def evaluate(text, problem, num_cu, t):
    n, m, kind = problem
    return eval(text, {"n": n, "m": m, "kind": kind, "num_cu": num_cu, "t": t, "even": n % 2 == 0})


class Declared:
    def __init__(self, chance):
        self.arch, self.devices, tuned_on = chance.choice(ARCHS)
        self.applies = chance.choice(APPLIES)
        self.valid = chance.sample(VALID, chance.randrange(3))
        self.rules = [(chance.choice(WHEN), chance.choice((1, 2, 4))) for _ in range(chance.randrange(3))]
        self.rules.append(("True", chance.choice((1, 1, 1, 2))))
        self.kernels = [("True", ["t", *chance.sample(DEFINES, 2)])]
        if chance.random() < 0.3:
            self.kernels.append((chance.choice([*WHEN, "t > 1"]), ["'second'", chance.choice(DEFINES[:9])]))
        self.nearest = chance.random() < 0.4
        self.defines = [define for _, defines in self.kernels for define in defines]
        sizes = (2, 3, 4, 8) if {"n", "n if t == 4 else 0"} & set(self.defines) else (2, 3, 4, 8, None, None)
        keys = [(chance.choice(sizes), chance.choice((1, 0, None)), chance.choice(("a", None))) for _ in range(3)]
        models = chance.choice([[""], ["", "A 1", "B"]])
        self.models = ["a_1", "b", None] if models[1:] else [None]
        self.rows = [
            Row(chance.choice(tuned_on), chance.choice((None, None, 10, 45)), chance.choice(keys), t, time, gpu)
            for time in chance.sample(range(1, 99), chance.randrange(12))
            for t, gpu in [(chance.choice((1, 2, 4)), chance.choice(models))]
        ]
        self.listed = chance.sample((1, 4, 6), chance.randrange(2))

    def files(self):
        kernels = [
            {"source": "a.hip", "when": when, "defines": {f"D{n}": f"${{{each}}}" for n, each in enumerate(defines)}}
            for when, defines in self.kernels
        ]
        rules = [{"when": when, "config": {"t": t}} for when, t in self.rules]
        del rules[-1]["when"]
        declaration = {
            "problem": {"n": "int", "m": "int", "kind": ["a", "b"]},
            "params": {"t": [1, 2, 4]},
            "let": {"even": "n % 2 == 0"},
            "applies": self.applies,
            "valid": self.valid,
            "default": rules,
            "kernels": kernels,
            **({"nearest": {"fields": ["n"]}} if self.nearest else {}),
        }
        rows = [(row.arch, row.num_cu, *row.cells, row.t, row.time, row.gpu) for row in self.rows]
        lines = "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)
        problems = "n,m,kind\n" + "".join(f"{n},,\n" for n in self.listed)
        return (
            json.dumps(declaration),
            lines and "arch,num_cu,n,m,kind,t,time_ms,gpu\n" + lines,
            self.listed and problems,
        )


class Selector:
    """What docs/selection.md and docs/declarations.md promise."""

    def __init__(self, declared):
        self.declared = declared
        target = declared.arch.target
        self.processors = [target.processor, *declared.arch.donors]
        self.rows = [
            row
            for row in declared.rows
            if row.processor in self.processors and row.arch in (row.processor, str(target))
        ]
        own_counts = {row.num_cu for row in self.rows if row.num_cu and row.processor == target.processor}
        self.counts = sorted(own_counts.union(declared.arch.num_cu))
        self.compiles_count = "num_cu" in declared.defines
        self.compiles_n = any(each == "even" or "n" in each.replace("(", " ").split() for each in declared.defines)
        self.on_file = {*declared.listed, *(row.cells[0] for row in declared.rows)}

    def count_seen(self, num_cu):
        return (
            max([each for each in self.counts if each <= num_cu] or self.counts[:1]) if self.compiles_count else num_cu
        )

    def applies(self, problem, num_cu):
        return evaluate(self.declared.applies, problem, num_cu, None)

    def is_valid(self, t, problem, num_cu):
        return self.applies(problem, num_cu) and all(evaluate(each, problem, num_cu, t) for each in self.declared.valid)

    def objects(self, t, problem, num_cu):
        values = [
            [evaluate(each, problem, num_cu, t) for each in defines]
            for when, defines in self.declared.kernels
            if evaluate(when, problem, num_cu, t)
        ]
        return [" ".join(str(int(v) if isinstance(v, bool) else v) for v in each) for each in values]

    def has_many_values(self, t):
        return "n" in self.declared.defines or (t == 4 and "n if t == 4 else 0" in self.declared.defines)

    def defaults(self, problem, num_cu):
        rules = [t for when, t in self.declared.rules if evaluate(when, problem, num_cu, None)]
        return [t for t in rules if self.is_valid(t, problem, num_cu)]

    def rows_tried(self, device, problem, num_cu):
        """Each row that selection tries, in order: its origin, its rank where that leaves a tie, and the row."""
        exact, nearest, (processor, gpu) = [], [], device
        for row in self.rows:
            n, *others = row.cells
            if any(cell not in (None, value) for cell, value in zip(others, problem[1:], strict=True)):
                continue
            borrowed = row.processor != self.processors[0]
            count = (
                (1,) if not row.num_cu else (0,) if row.num_cu == num_cu else (2, abs(row.num_cu - num_cu), row.num_cu)
            )
            model = 1 if not row.gpu else 0 if row.gpu == {"a_1": "A 1", "b": "B"}.get(gpu) else 2
            place = (borrowed and row.processor != processor, count, model, self.processors.index(row.processor))
            rank = (*place, row.cells.count(None), ":" not in row.arch, row.gpu)
            if n in (None, problem[0]):
                exact.append(((borrowed, rank, row.time), "borrowed" if borrowed else "tuned", row))
            if self.declared.nearest:
                nearest.append(((borrowed, 0 if n is None else abs(n - problem[0]), rank), "nearest", row))
        return [each for rows in (exact, nearest) for each in sorted(rows, key=lambda each: (each[0], each[2].time))]

    def serves(self, row, problem, num_cu):
        """Whether the row is valid, and the objects of its own problem are the ones needed."""
        if not self.is_valid(row.t, problem, num_cu):
            return False
        if row.cells[0] in (None, problem[0]) or not self.compiles_n:
            return True
        own = (row.cells[0], *problem[1:])
        same = set(self.objects(row.t, problem, num_cu)) <= set(self.objects(row.t, own, num_cu))
        return same and self.is_valid_for_own_cells(row, num_cu)

    def is_valid_for_own_cells(self, row, num_cu):
        problems = [
            each for each in PROBLEMS if all(cell in (None, v) for cell, v in zip(row.cells, each, strict=True))
        ]
        counts = [num_cu] if self.compiles_count else COUNTS
        return any(self.is_valid(row.t, problem, count) for problem in problems for count in counts)

    def gives_way(self, row, earlier):
        """Whether a row is not offered where an earlier one serves."""
        same_key = row.arch == earlier.arch and row.num_cu == earlier.num_cu and row.gpu == earlier.gpu
        own_before_borrowed = earlier.processor == self.processors[0] != row.processor
        same_count_built = self.compiles_count and earlier.processor == row.processor
        same_count_built &= row.gpu == earlier.gpu or row.num_cu != earlier.num_cu
        return row.cells == earlier.cells and (same_key or own_before_borrowed or same_count_built)

    def offered(self, device, problem, num_cu):
        """The configs that must be packaged for a query."""
        serving = [row for _, _, row in self.rows_tried(device, problem, num_cu) if self.serves(row, problem, num_cu)]
        rows = [
            row
            for n, row in enumerate(serving)
            if not any(self.gives_way(row, each) for each in serving[:n] if each != row)
        ]
        defaults = self.defaults(problem, num_cu)
        general = [t for t in defaults if not self.has_many_values(t)]
        return {row.t for row in rows} | set(general[:1]) | set(defaults[:1] if problem[0] in self.on_file else ())

    def answers(self, device, problem, num_cu, built):
        """The right results of `select`, given the objects that were built. Rows at one distance can tie."""

        def is_there(t):
            return self.is_valid(t, problem, num_cu) and built.issuperset(self.objects(t, problem, num_cu))

        answers, best = set(), None
        tried = [each for each in self.rows_tried(device, problem, num_cu) if is_there(each[2].t)]
        for n, (rank, origin, row) in enumerate(tried):
            if best not in (None, rank):
                break
            is_kept = not self.compiles_n or row.cells[0] is None or self.is_valid_for_own_cells(row, num_cu)
            if not any(each.cells == row.cells for _, _, each in tried[:n]) or best is None:
                answers.add((origin, row.t))
            best = rank if is_kept else best
        if best is None:
            answers.add(next((("default", t) for t in self.defaults(problem, num_cu) if is_there(t)), None))
        return answers


def select(library, query):
    try:
        solution = library.select("s", **query)
    except kbake.NoKernel:
        return None
    return solution.origin, solution.config["t"]


def check(declared, path, seen):
    plan, selector = planning.plan(*declared.files(), on=declared.arch), Selector(declared)
    built = set(planning.built(plan))
    needed, returned, has_gap = set(), set(), False
    counts = {selector.count_seen(num_cu): num_cu for num_cu in COUNTS}
    with planning.packed(plan, path) as library:
        for device, problem, (num_cu, asked) in product(
            product(declared.devices, declared.models), PROBLEMS, counts.items()
        ):
            query = {
                "arch": device[0],
                "gpu": device[1],
                "num_cu": asked,
                "problem": dict(zip(("n", "m", "kind"), problem, strict=True)),
            }
            if not selector.applies(problem, num_cu):
                with pytest.raises(kbake.NotApplicable):
                    library.select("s", **query)
                continue
            answer = select(library, query)
            assert answer in selector.answers(device, problem, num_cu, built), query
            assert answer or plan.coverage.state == "partial", query
            seen[answer and answer[0]] += 1
            has_gap |= all(map(selector.has_many_values, selector.defaults(problem, num_cu)))
            candidates = {each.config["t"]: each for each in library.candidates("s", **query)}
            for t, solution in candidates.items():
                codes = [kernel.code.decode() for kernel in solution.kernels]
                assert codes == selector.objects(t, problem, num_cu), query
                returned.update(codes)
            for t in selector.offered(device, problem, num_cu):
                assert t in candidates, query
                needed.add(selector.objects(t, problem, num_cu)[0])
            if candidates and problem[0] == 4:
                assert library.select("s", **query, config={"t": t}) == candidates[t], query
    assert built == returned
    assert {code for code in built if not code.startswith("second")} == needed
    assert (plan.coverage.state == "partial") == has_gap
    seen[plan.coverage.state] += 1


def test_the_plan_holds_what_selection_can_return_and_no_more(tmp_path):
    seen = Counter()
    for number in range(SOLVERS):
        declared = Declared(random.Random(f"{SEED}/{number}"))
        try:
            check(declared, tmp_path / "p.kbake", seen)
        except kbake.KbakeError as error:
            assert "no default can be valid" in str(error), (number, declared.files())
        except AssertionError as error:
            error.add_note("\n".join([f"solver {number} on {declared.arch}:", *filter(None, declared.files())]))
            raise
    assert seen["complete"] + seen["partial"] > SOLVERS * 0.8
    assert all(seen[each] for each in ("tuned", "borrowed", "nearest", "default", None, "complete", "partial"))
