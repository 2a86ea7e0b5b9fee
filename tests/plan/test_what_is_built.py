"""Which rows and defaults are planned. An object is shown as the values of its defines."""

import gc

import pytest

import kbake
from kbake.declare.tables import Row
from kbake.model.job import Job
from planning import arch, built, packed, plan

HEADER = "arch,num_cu,n,t,time_ms\n"


def solver(more="", defines="{T: '${t}'}", default="{t: 1}"):
    return (
        f"problem: {{n: int}}\nparams: {{t: [1, 2, 4, 8]}}\ndefault: {default}\n{more}\n"
        f"kernels:\n  - {{source: a.hip, defines: {defines}}}\n"
    )


@pytest.fixture
def chosen(tmp_path):
    def select(planned, *sizes, num_cu=None):
        with packed(planned, tmp_path / "p.kbake") as library:
            solutions = [library.select("s", problem={"n": n}, num_cu=num_cu) for n in sizes]
        return [f"{each.origin} {each.kernels[0].code.decode()}" for each in solutions]

    return select


def test_a_slower_row_takes_the_place_of_an_invalid_one_and_no_other_is_built(chosen):
    planned = plan(solver("valid: [n % t == 0]"), HEADER + "gfx90a,,12,8,1\ngfx90a,,12,2,3\ngfx90a,,12,4,2\n")
    assert (built(planned), chosen(planned, 12)) == (["1", "4"], ["tuned 4"])
    assert planned.warnings == ["s/tuning/t.csv:2: row left out: it breaks 'n % t == 0'"]


def test_a_slower_row_is_built_only_if_it_is_valid_somewhere_that_the_faster_are_not(chosen):
    planned = plan(solver("valid: [n % t == 0]"), HEADER + "gfx90a,,,4,1\ngfx90a,,,8,2\ngfx90a,,,2,3\n")
    assert built(planned) == ["1", "2", "4"]
    assert chosen(planned, 8, 6, 5) == ["tuned 4", "tuned 2", "default 1"]


def test_a_slower_row_serves_the_devices_for_which_the_faster_is_invalid(chosen):
    planned = plan(solver("valid: [t < 8 or num_cu > 50]"), HEADER + "gfx90a,,1,8,1\ngfx90a,,1,2,2\n")
    assert chosen(planned, 1, num_cu=104) + chosen(planned, 1, num_cu=50) == ["tuned 8", "tuned 2"]


def test_slower_rows_that_tie_are_ordered_by_their_configs_and_not_by_the_file():
    rows = ["gfx90a,,12,8,1\n", "gfx90a,,12,2,\n", "gfx90a,,12,4,\n"]
    for order in (rows, rows[::-1]):
        assert built(plan(solver("valid: [n % t == 0]"), HEADER + "".join(order))) == ["1", "2"]


@pytest.mark.parametrize("second", ["gfx90a,,8,2,2", "gfx908,,8,2,"])
def test_a_beaten_row_is_kept_where_it_is_the_nearest_valid_one(chosen, second):
    tuning = f"{HEADER}gfx90a,,8,8,1\n{second}\n"
    assert built(plan(solver("valid: [n % t == 0]"), tuning)) == ["1", "8"]
    planned = plan(solver("valid: [n % t == 0]\nnearest: {fields: [n]}"), tuning)
    assert chosen(planned, 8, 16, 6, 7) == ["tuned 8", "nearest 8", "nearest 2", "default 1"]


def test_a_row_that_is_invalid_for_its_own_problem_serves_its_neighbours_unless_that_is_compiled_in(chosen):
    more, tuning = "valid: [n % t == 0]\nnearest: {fields: [n]}", HEADER + "gfx90a,,7,8,\n"
    planned = plan(solver(more), tuning)
    assert (chosen(planned, 7, 8), planned.warnings) == (["default 1", "nearest 8"], [])
    planned = plan(solver(more, "{T: '${t}', N: '${3 * n}'}"), tuning)
    assert (built(planned), len(planned.warnings)) == (["1 21"], 1)


@pytest.mark.parametrize(
    ("rules", "more", "expected"),
    [
        ([("true", 8)], "", ["8"]),
        ([("true", 4), ("true", 8), ("true", 2)], "valid: [n % t == 0]", ["1", "2", "4"]),
        ([("n > 10", 2), ("n > 20", 4), ("n <= 10", 8)], "", ["2", "8"]),
        ([("n > 0", 2)], "applies: n >= 1", ["2"]),
        ([("num_cu > 60", 2), ("num_cu > 100", 4)], "", ["1", "2"]),
    ],
)
def test_a_default_that_earlier_rules_always_beat_is_not_built(rules, more, expected):
    default = "".join(f"{{when: {when}, config: {{t: {t}}}}}, " for when, t in rules)
    assert built(plan(solver(more, default=f"[{default}{{config: {{t: 1}}}}]"))) == expected


def test_a_default_is_built_for_the_listed_problems_where_it_wins():
    default = "[{config: {t: 8}}, {config: {t: 2}}, {config: {t: 1}}]"
    declaration = solver("valid: [n % t == 0]", "{T: '${t}', N: '${n}'}", default)
    assert built(plan(declaration, problems="n\n64\n6\n")) == ["2 6", "8 64"]


def test_a_kernel_that_no_valid_problem_needs_is_not_built():
    declaration = solver("valid: [n % t == 0]", default="{t: 4}")
    declaration += "  - {source: b.hip, when: n % 4 != 0, defines: {T: 'tail${t}'}}\n"
    assert built(plan(declaration, HEADER + "gfx90a,,2,2,\n")) == ["2", "4", "tail2"]


def test_the_compilers_own_config_does_not_share_an_object_with_a_tuned_one(chosen):
    declaration = solver("let: {size: 4 if t is None else t}", "{T: '${size}'}, entry: 'k${size}'", "compiler")
    assert chosen(plan(declaration, HEADER + "gfx90a,,1,4,\n"), 1, 2) == ["tuned 4", "default "]


def test_coverage_is_judged_at_the_counts_of_the_tuning_too(chosen):
    defines, tuning = "{T: '${t}', CU: '${num_cu}'}", HEADER + "gfx90a,60,1,1,\n"
    declaration = solver("valid: [num_cu >= 40 * t]", defines, "{t: 2}")
    assert plan(declaration).coverage.state == "complete"
    assert "valid for num_cu=60 only if 'num_cu >= 40 * t'" in plan(declaration, tuning).coverage.reason
    planned = plan(solver("applies: num_cu < 100", defines, "{t: 2}"), tuning)
    assert (planned.coverage.state, chosen(planned, 1, 2, num_cu=60)) == ("complete", ["tuned 1 60", "default 2 60"])
    with pytest.raises(kbake.NotApplicable):
        chosen(planned, 1, num_cu=104)


def test_rules_that_are_each_valid_for_some_problems_can_cover_them_all():
    declaration = solver("valid: [n >= 64 if t == 8 else n < 100]", default="[{config: {t: 8}}, {config: {t: 1}}]")
    assert plan(declaration).coverage.state == "complete"
    assert plan(declaration.replace("100", "63")).coverage.state == "partial"


def test_a_generic_archive_keeps_the_rows_of_each_member():
    generic = arch("gfx11-generic", tuning_from=None, members=("gfx1100", "gfx1101"))
    planned = plan(solver(), HEADER + "gfx1100,,1,2,1\ngfx1100,,1,8,2\ngfx1101,,1,4,3\n", on=generic)
    assert [(row.donor, row.config) for row in planned.rows] == [("gfx1100", (2,)), ("gfx1101", (4,))]


def test_planning_leaves_no_rows_or_jobs_in_a_cycle():
    """A build plans with the cycle collector off, so it would keep those until it ends."""
    declaration, rows = solver("nearest: {fields: [n]}"), HEADER + "gfx90a,,8,2,\ngfx90a,,9,4,\n"

    def count():
        return sum(type(each) in (Row, Job) for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = count()
        assert built(plan(declaration, rows)) == ["1", "2", "4"]
        assert count() == before
    finally:
        gc.enable()
