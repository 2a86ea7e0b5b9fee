"""A reader that stays open: forks, remembered answers, closing, and many rows."""

import os
import random
import signal
import threading
import warnings
import zipfile
from fractions import Fraction
from math import prod

import pytest

import kbake
import needs
import planning
from kbake.archive import answers, reader
from kbake.model import solver
from rewriting import FORMAT_2

np = needs.numpy()


@pytest.fixture
def opened():
    with kbake.open(FORMAT_2) as library:
        yield library


@pytest.mark.parametrize(("module", "name"), [(solver, "reads"), (zipfile._SharedFile, "read")])
def test_a_child_selects_though_a_thread_was_selecting_at_the_fork(opened, monkeypatch, module, name):
    """The thread is held inside a value that is worked out once, or inside the lock of the ZIP file."""
    inside, forked, original = threading.Event(), threading.Event(), getattr(module, name)

    def held(*arguments):
        if threading.current_thread() is thread:
            with getattr(arguments[0], "_lock", threading.Lock()):
                inside.set()
                forked.wait()
        return original(*arguments)

    monkeypatch.setattr(module, name, held)
    thread = threading.Thread(target=lambda: opened.select("scale", problem={"n": 1}))
    thread.start()
    assert inside.wait(60)
    with warnings.catch_warnings(action="ignore"):  # Python 3.12 warns of a fork with threads
        child = os.fork()
    if not child:
        try:
            signal.alarm(20)
            os._exit(opened.select("scale", problem={"n": 1024}).config["factor"])
        finally:
            os._exit(99)
    forked.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


def test_a_closed_library_says_so(opened):
    opened.select("scale", problem={"n": 1})
    opened.close()
    for method in (opened.select, opened.candidates):
        with pytest.raises(kbake.KbakeError, match="has been closed"):
            method("scale", problem={"n": 1})


def test_changing_an_answer_or_a_problem_does_not_change_the_next_answer(opened):
    problem = {"n": 1024}
    for _ in range(3):
        solution = opened.select("scale", problem=problem)
        assert (solution.config, solution.kernels[0].grid) == ({"factor": 2}, (16,))
        solution.config.clear()
    problem["n"] = 64
    assert opened.select("scale", problem=problem).kernels[0].grid == (1,)
    assert opened.select("scale", problem=problem, config={"factor": 1}).config == {"factor": 1}


def test_a_value_that_only_equals_a_remembered_one_is_checked_anew(opened):
    assert opened.select("scale", problem={"n": 1}) == opened.select("scale", problem={"n": np.int64(1)})
    for value in (True, 1.0, [1]):
        with pytest.raises(kbake.KbakeError, match="not an integer"):
            opened.select("scale", problem={"n": value})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"problem": 5}, "problem fields are given as 5; give a dict with the keys ..n"),
        ({"problem": ["n"]}, "give a dict"),
        ({"config": 2}, "parameters are given as 2; give a dict with the keys ..factor"),
        ({"solver": ["scale"]}, "give a str, not list"),
    ],
)
def test_a_question_of_the_wrong_shape_is_refused(opened, change, words):
    with pytest.raises(kbake.KbakeError, match=words):
        opened.select(**{"solver": "scale", "problem": {"n": 1}} | change)


def test_a_value_that_can_change_is_not_remembered(opened):
    class Scalar:
        def __index__(self):
            return self.value

        def __str__(self):
            return str(self.value)

    scalar = Scalar()
    for scalar.value in (64, 128):
        assert opened.select("scale", problem={"n": scalar}).kernels[0].grid == (scalar.value // 64,)


@pytest.mark.parametrize(
    ("bound", "value", "kept"), [("MAX_ANSWERS", 4, 2), ("MAX_BYTES", 100, 0), ("MAX_BYTES", 9000, 10)]
)
def test_what_is_remembered_is_bounded(opened, monkeypatch, bound, value, kept):
    monkeypatch.setattr(answers, bound, value)
    for n in range(10):
        assert opened.select("scale", problem={"n": 64 * n}).kernels[0].grid == (n,)
    assert len(opened._answers._solutions) == kept


def test_an_archive_keeps_few_variants_and_objects_and_never_confuses_them(tmp_path, monkeypatch):
    for bound in ("_VARIANTS_KEPT", "_CODES_KEPT", "_LARGEST_CODE_KEPT"):
        monkeypatch.setattr(reader, bound, 2)
    kernels = "kernels: [{source: a.hip, defines: {P: '${p}'}, args: [n]}]"
    plan = planning.plan("problem: {p: [1, 2, 3, 400], n: int}\n" + kernels)
    library = planning.packed(plan, tmp_path / "p.kbake", lambda code: {"args": [(int(code), 4)]})
    (archive,) = library._archives
    for n, p in enumerate([1, 1, 2, 1, 3, 400, 3, 2, 400, 1]):
        (kernel,) = library.select("s", problem={"p": p, "n": n}).kernels
        assert (kernel.code, kernel.args[0].offset, kernel.args[0].value) == (str(p).encode(), p, n)
        assert len(archive._variants) <= 2 and len(archive._codes) <= 2 and b"400" not in archive._codes.values()


DISTANCES = {
    "euclidean": lambda pairs: sum((a - b) ** 2 for a, b in pairs),
    "manhattan": lambda pairs: sum(abs(a - b) for a, b in pairs),
    "ratio": lambda pairs: prod(Fraction(max(a, b, 1), max(1, min(a, b))) for a, b in pairs),
}


@pytest.mark.parametrize("distance", DISTANCES)
def test_nearest_orders_many_rows_as_measuring_each_does(tmp_path, distance):
    chance, sizes = random.Random(distance), [None, *range(-2, 25)]
    keys = {(chance.choice(("gfx90a", "gfx908")), *chance.choices(sizes, k=2), chance.choice("ab")) for _ in range(300)}
    lines = [",".join(map(str, (*key, t, t + 1))).replace("None", "") for t, key in enumerate(sorted(keys, key=str))]
    declaration = (
        "problem: {m: int, n: int, kind: [a, b]}\nparams: {t: int}\ndefault: {t: -1}\nkernels: [{source: a.hip}]\n"
        f"nearest: {{fields: [m, n], distance: {distance}}}\n"
    )
    plan = planning.plan(declaration, "\n".join(["arch,m,n,kind,t,time_ms", *lines]))
    with planning.packed(plan, tmp_path / "p.kbake") as library:
        for _ in range(8):
            m, n, kind = chance.randrange(-4, 30), chance.randrange(-4, 30), chance.choice("ab")
            found = library.candidates("s", problem={"m": m, "n": n, "kind": kind})
            ranked = [
                (bool(row.donor), DISTANCES[distance](pairs), number, row.config[0])
                for number, row in enumerate(plan.rows)
                for pairs in [[pair for pair in zip(row.problem, (m, n), strict=False) if pair[0] is not None]]
                if row.problem[2] == kind and any(cell != value for cell, value in pairs)
            ]
            assert len(ranked) > 100
            assert [each.config["t"] for each in found if each.origin == "nearest"] == [t for *_, t in sorted(ranked)]


def test_an_object_of_a_large_block_is_the_same_whether_it_is_read_first_or_later(tmp_path):
    declaration = "params: {p: [1, 2, 3]}\ndefault: {p: 1}\nkernels: [{source: a.hip, defines: {P: '${p}'}}]"
    plan = planning.plan(declaration, configs="all")
    plan.jobs[:] = [job._replace(defines=(("P", planning.code_of(job) * 500_000),)) for job in plan.jobs]
    for order in ((1, 2, 3), (2, 3, 1), (3, 1, 2)):
        with planning.packed(plan, tmp_path / "large.kbake") as library:
            for p in order:
                assert library.select("s", config={"p": p}).kernels[0].code == str(p).encode() * 500_000
