"""Launch limits in planning and selection, with objects whose facts the tests make up."""

import json
import random
from collections import Counter
from dataclasses import replace
from itertools import product

import pytest

import kbake
import planning

SM_80 = replace(planning.arch("sm_80", tuning_from=None), lds_bytes=166912)


def solver(launch, **more):
    kernel = {"source": "a.hip", "defines": {"T": "${t}"}, **launch}
    top = {"problem": {"n": "int"}, "params": {"t": [1, 2, 4]}, "default": {"t": 1}, "kernels": [kernel]}
    return json.dumps(top | more)


@pytest.mark.parametrize(
    ("launch", "facts", "on", "words"),
    [
        ({"shared_bytes": 65537}, {}, None, "needs 65,537 bytes of LDS, and gfx90a has 65,536"),
        ({"shared_bytes": 65533}, {"lds_bytes": 4}, None, r"\(4 static and 65,533 dynamic\)"),
        ({}, {"shared_bytes": 98304}, None, "needs 98,304 bytes"),
        ({"block": [64, 32]}, {}, None, "block of 64x32, and gfx90a allows 1,024"),
        ({"block": [512]}, {"max_threads": 256}, None, "its object allows 256"),
        ({"block": [64]}, {"block": (32, 2, 1)}, None, "its object requires 32x2x1"),
        ({"block": [1, 1, 128]}, {}, SM_80, "allows 64 in the third dimension"),
        ({"grid": [1, 65536]}, {}, SM_80, "allows 65,535 in place of 65,536"),
        ({"grid": [1 << 24], "block": [256]}, {}, None, "allows 16,777,215"),
    ],
)
def test_an_arch_on_which_no_default_can_launch_is_an_error(launch, facts, on, words):
    with pytest.raises(kbake.KbakeError, match=f"no default can launch on .*{words}"):
        planning.plan(solver(launch), on=on, describe=lambda code: facts)


def test_a_launch_at_the_limits_and_a_kernel_that_is_not_needed_pass():
    launch = {"shared_bytes": 65532, "block": [32, 32], "grid": [(1 << 22) - 1]}
    facts = {"lds_bytes": 4, "block": (32, 32, 1), "max_threads": 1024}
    for plan in (
        planning.plan(solver(launch), describe=lambda code: facts),
        planning.plan(solver({"when": "t > 1", "block": [2048]})),
    ):
        assert (plan.coverage.state, plan.warnings) == ("complete", [])


@pytest.mark.parametrize(
    ("size", "applies", "state"),
    [
        ("4 * n", "True", "partial"),
        ("4 * n", "n <= 16384", "complete"),
        ("4 * n", "n <= 16385", "partial"),
        ("4 * n", "4 * n <= arch.lds_bytes", "complete"),
        ("ceil_div(n, 64) * 256 + 512", "n <= 16256", "complete"),
        ("ceil_div(n, 64) * 256 + 512", "n <= 16257", "partial"),
        ("n // 2 - 1", "n <= 131075", "complete"),
        ("n // 2 - 1", "n <= 131076", "partial"),
        ("4 * min(n, 1024)", "True", "complete"),
        ("4 * n if n < 100 else n % 512", "True", "complete"),
    ],
)
def test_lds_that_grows_with_the_problem_is_complete_only_where_applies_bounds_it(size, applies, state):
    coverage = planning.plan(solver({"shared_bytes": size}, applies=applies)).coverage
    assert coverage.state == state
    assert state == "complete" or "cannot launch" in coverage.reason


def test_a_grid_that_overflows_is_passed_over_and_at_last_is_not_applicable(tmp_path):
    tuning = "arch,n,t,time_ms\nsm_80,,2,1\nsm_80,40000,2,1\nsm_80,40000,1,2\n"
    plan = planning.plan(solver({"grid": [1, "n * t"]}), tuning, on=SM_80)
    assert plan.coverage.state == "complete"
    assert [warning.partition(": kernel")[0] for warning in plan.warnings] == [
        "s/tuning/t.csv:3: row left out: it cannot launch"
    ]
    with planning.packed(plan, tmp_path / "p.kbake") as library:
        found = [library.select("s", problem={"n": n}) for n in (9, 40000, 65535)]
        assert [(each.origin, each.config["t"]) for each in found] == [("tuned", 2), ("tuned", 1), ("default", 1)]
        with pytest.raises(kbake.NotApplicable, match=r"grid of 1x65536.*split the problem"):
            library.select("s", problem={"n": 65536})


def test_a_later_revision_with_less_shared_memory_gets_what_fits_it(tmp_path):
    plan = planning.plan(solver({"shared_bytes": "40000 * t"}), "arch,n,t\nsm_80,8,4\n", on=SM_80)
    with planning.packed(plan, tmp_path / "p.kbake") as library:
        assert [library.select("s", arch=each, problem={"n": 8}).config["t"] for each in ("sm_80", "sm_86")] == [4, 1]
        with pytest.raises(kbake.NoKernel, match="160,000 bytes of LDS, and sm_86 has 101,376"):
            library.select("s", arch="sm_86", problem={"n": 8}, config={"t": 4})


SHARED = ["0", "20000 * t", "4000 * n", "2000 * n * t", "40000 if kind == 'b' else 0", "min(n, 4) * 9000"]
BLOCKS = ["64", "128 * t", "512 * t", "64 * n", "256 if n > 4 else 64 * t"]
DEFINES = ["0", "kind", "n % 2", "n > 4", "'1' if n > 6 else 'x'"]
FACTS = [{}, {}, {}, {"lds_bytes": 30000}, {"max_threads": 256}, {"block": (256, 1, 1)}, {"shared_bytes": 70000}]


def check_random_solver(seed, path, seen):
    """The oracle tries every row and rule in order, with Python's own arithmetic."""
    chance = random.Random(seed)
    shared, block, define = chance.choice(SHARED), chance.choice(BLOCKS), chance.choice(DEFINES)
    rules = [(chance.choice(("n > 3", "kind == 'a'", "True")), chance.choice((2, 4))), ("True", 1)]
    rows = [(chance.choice((2, 9, "")), chance.choice((1, 2, 4)), time) for time in range(1, chance.randrange(8))]

    def describe(code):
        return random.Random(f"{seed} {code}").choice(FACTS)

    def can_launch(t, n, kind):
        dynamic, threads, value = (eval(each, {"t": t, "n": n, "kind": kind}) for each in (shared, block, define))
        facts = describe(f"{t} {int(value) if isinstance(value, bool) else value}")
        lds = facts.get("lds_bytes", 0) + max(dynamic, facts.get("shared_bytes", 0))
        return (
            lds <= 65536 and threads <= facts.get("max_threads", 1024) and facts.get("block", [threads])[0] == threads
        )

    def working(n, kind):
        tried = [("tuned", t) for cell in (n, "") for own, t, _ in rows if own == cell]
        tried += [("default", t) for when, t in rules if eval(when, {"n": n, "kind": kind})]
        return [(origin, t) for origin, t in tried if can_launch(t, n, kind)]

    declaration = solver(
        {"shared_bytes": shared, "block": [block], "defines": {"T": "${t}", "D": f"${{{define}}}"}},
        problem={"n": "int", "kind": ["a", "b"]},
        applies="0 < n <= 12",
        default=[{"when": rules[0][0], "config": {"t": rules[0][1]}}, {"config": {"t": 1}}],
    )
    tuning = "arch,n,kind,t,time_ms\n" + "".join(f"gfx90a,{n},,{t},{time}\n" for n, t, time in rows)
    expected = {problem: working(*problem) for problem in product(range(1, 13), "ab")}
    has_default = [any(origin == "default" for origin, _ in each) for each in expected.values()]
    try:
        plan = planning.plan(declaration, rows and tuning, describe=describe)
    except kbake.KbakeError as error:
        assert "no default can launch" in str(error)
        assert not any(has_default), declaration
        seen["error"] += 1
        return
    assert plan.coverage.state == "partial" or all(has_default), declaration
    seen[plan.coverage.state, all(has_default)] += 1
    with planning.packed(plan, path, describe) as library:
        for (n, kind), answers in expected.items():
            try:
                found = library.select("s", problem={"n": n, "kind": kind})
                assert [(found.origin, found.config["t"])] == answers[:1], (declaration, tuning, n, kind)
            except kbake.NoKernel:
                assert not answers, (declaration, tuning, n, kind)


def test_selection_gives_the_first_config_that_can_launch(tmp_path):
    seen = Counter()
    for seed in range(120):
        check_random_solver(seed, tmp_path / "p.kbake", seen)
    assert all(seen[each] for each in ("error", ("complete", True), ("partial", False)))
    assert seen["partial", True] <= 3  # kbake could not show what is true
