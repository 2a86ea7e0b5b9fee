"""A `${...}` that depends on an open field but has few values is built for each of them."""

import json
import sqlite3
from contextlib import closing

import pytest

import kbake
from harness import Project, cli, hip
from planning import built, plan


def solver(*placeholders, fields="nm", **more):
    defines = {f"D{n}": f"${{{each}}}" for n, each in enumerate(placeholders)}
    problem = dict.fromkeys(fields, "int") | {"layout": "str"}
    return json.dumps({"problem": problem, "kernels": [{"source": "a.hip", "defines": defines}], **more})


@pytest.mark.parametrize(
    ("placeholders", "more", "expected"),
    [
        (["not n"], {}, ["0", "1"]),
        (["layout.startswith('N') and n > m"], {}, ["0", "1"]),
        (["2 * width"], {"let": {"width": "arch.wave_size if n > 9 else 1"}}, ["128", "2"]),
        (["':16' if n % 16 == 0 else ''"], {}, ["", ":16"]),
        (["n % 3", "n & 1"], {}, ["0 0", "0 1", "1 0", "1 1", "2 0", "2 1"]),
        (["n % 4 or 4"], {}, ["1", "2", "3", "4"]),
        (["n > m", "8 if n > m else 1", "m >= n"], {}, ["0 1 1", "1 8 0"]),
        (["n % 16 == 0", "n % 4 == 0"], {}, ["0 0", "0 1", "1 1"]),
        (["n > 10", "20 < n"], {}, ["0 0", "1 0", "1 1"]),
        (["layout == 'a'", "layout in ['b', 'c']", "not layout"], {}, ["0 0 0", "0 0 1", "0 1 0", "1 0 0"]),
        (["n > 0", "n % 2"], {"applies": "min(n, m) > 0 and n % 8 == 0"}, ["1 0"]),
        (["next_power_of_2(n)"], {"applies": "n <= 9"}, ["1", "16", "2", "4", "8"]),
        (["min(max(next_power_of_2(n), 64), 256)"], {}, ["128", "256", "64"]),
        (["n if t else 0"], {"params": {"t": [0, 1]}, "default": {"t": 0}}, ["0"]),
    ],
)
def test_each_combination_that_can_occur_is_built(placeholders, more, expected):
    planned = plan(solver(*placeholders, **more))
    assert (planned.coverage.state, built(planned), len(planned.targets)) == ("complete", expected, 1)


def test_each_rule_gets_the_variants_of_the_problems_where_it_wins():
    rules = [{"when": "n % 16 == 0", "config": {"t": 4}}, {"config": {"t": 1}}]
    planned = plan(solver("t", "n % 4 == 0", params={"t": [1, 4]}, default=rules))
    assert built(planned) == ["1 0", "1 1", "4 1"]


def test_a_row_gets_every_variant_only_where_its_cell_is_empty():
    declaration = solver("t", "n > 8", params={"t": [1, 2, 3]}, default={"t": 1})
    planned = plan(declaration, "arch,n,m,layout,t\ngfx90a,,5,,2\ngfx90a,9,5,,3\n")
    assert built(planned) == ["1 0", "1 1", "2 0", "2 1", "3 1"]


def test_beside_a_field_with_many_values_each_listed_problem_gets_every_variant():
    planned = plan(solver("m", "n > 8"), problems="n,m,layout\n1,5,\n,6,\n")
    assert built(planned) == ["5 0", "5 1", "6 0", "6 1"]
    assert planned.coverage.reason.startswith("compiled in: m;")
    with pytest.raises(kbake.KbakeError, match=r"problems\.csv:2: m: the cell is empty"):
        plan(solver("m", "n > 8"), problems="n,m,layout\n1,,\n")


@pytest.mark.parametrize("placeholder", ["n % 17", "n // 4", "n if n > 0 else 1", "layout", "n % m"])
def test_many_values_leave_coverage_partial(placeholder):
    planned = plan(solver(placeholder), problems="n,m,layout\n20,1,x\n")
    assert (planned.coverage.state, len(planned.jobs)) == ("partial", 1)


@pytest.mark.parametrize(("count", "state", "jobs"), [(8, "complete", 256), (9, "partial", 1), (40, "partial", 1)])
def test_past_the_limit_only_listed_problems_are_built(count, state, jobs):
    fields = [f"f{n}" for n in range(count)]
    problems = ",".join([*fields, "layout"]) + "\n" + "1," * count + "\n"
    planned = plan(solver(*(f"{each} > 0" for each in fields), fields=fields), problems=problems)
    assert (planned.coverage.state, len(planned.jobs)) == (state, jobs)
    assert state == "complete" or "256 combinations" in planned.coverage.reason


def test_past_the_limit_a_row_must_fill_its_cell():
    declaration = solver("n % t", params={"t": [2, 64]}, default={"t": 2})
    with pytest.raises(kbake.KbakeError, match=r"t\.csv:2: n: the cell is empty; fill it in"):
        plan(declaration, "arch,n,m,layout,t\ngfx90a,,1,,64\n")


def test_the_deepest_expression_that_is_allowed_can_be_planned():
    lets = {f"a{n}": f"1 != (1 != (1 != (a{n + 1} > 0)))" for n in range(25)} | {"a25": "n"}
    assert built(plan(solver("a0", let=lets))) == ["0", "1"]


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("few") / "project")
    project.solver(
        "copy",
        """
        problem: {n: int}
        params: {t: [1, 2]}
        let: {size: "'large' if n > 1000 else 'small'"}
        default: {t: 1}
        kernels:
          - source: ${size}.hip
            entry: ${size}
            defines: {T: "${t}"}
            options: ["${'-DALIGNED=' + str(n % 16 == 0)}"]
          - source: last.hip
        """,
        small_hip=hip("small", "10 * T + ALIGNED"),
        large_hip=hip("large", "10 * T + ALIGNED"),
        last_hip=hip("last"),
        tuning__t_csv="arch,n,t\ngfx90a,32,2\n",
    )
    project.variables |= {"format": "kbake,kdb,kpack", "num_cu": 104}
    project.run = project.build()
    return project


def test_sources_entries_and_options_can_have_few_values(copy):
    assert (copy.manifest()["solvers"]["copy"]["coverage"], copy.run.report["compiled"]) == ("complete", 6)
    kernels = [copy.open().select("copy", problem={"n": n}).kernels[0] for n in (16, 17, 1600, 1601, 32)]
    assert [each.entry for each in kernels] == ["small", "small", "large", "large", "small"]
    assert len({each.sha256 for each in kernels}) == 5


def test_targets_keep_distinct_names_and_every_export_holds_every_variant(copy):
    targets = cli("list", copy.archive(), "--json").json
    assert sorted(each["name"] for each in targets) == sorted(set(copy.names()))
    assert sorted(len(each["objects"]) for each in targets) == [2, 2, 5]
    assert cli("verify", copy.archive()).status == 0

    (kpack,) = copy.root.glob("dist/*.kpack")
    entries = {each["name"]: each["sha256"] for each in cli("list", kpack, "--json").json}
    for n, values in ((16, "small,-DALIGNED=1"), (1601, "large,-DALIGNED=0")):
        first, last = copy.open().select("copy", problem={"n": n}).kernels
        assert (entries[f"copy/t=1/({values})#0"], entries["copy/t=1#1"]) == (first.sha256, last.sha256)
    assert len(entries) == 9
    assert "copy/t=2/n=32#0" in entries

    (kdb,) = copy.root.glob("dist/*/*.kdb")
    with closing(sqlite3.connect(kdb)) as database:
        assert database.execute("SELECT COUNT(DISTINCT kernel_hash) FROM kern_db").fetchall() == [(6,)]


def test_a_diff_shows_only_the_variants_that_changed(copy, tmp_path):
    edited = copy.copy(tmp_path / "edited")
    edited.write("kernels/copy/large.hip", hip("large", "20 * T + ALIGNED"))
    edited.build("format=kbake")
    changes = cli("diff", copy.archive(), edited.archive(), "--json").json
    (solver,) = changes["archs"][0]["solvers"]
    assert [(each["change"], each["source"]) for each in solver["objects"]] == [("changed", "large.hip")] * 2
    assert not changes["lost_coverage"]


def test_powers_of_two_without_a_bound_are_built_for_the_problems_on_file():
    planned = plan(solver("next_power_of_2(n)", fields="n"), problems="n,layout\n1000,\n1024,\n1025,\n")
    assert (planned.coverage.state, built(planned)) == ("partial", ["1024", "2048"])
