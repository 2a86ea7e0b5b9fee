"""One line of a miss log that cannot be tuned does not keep the others from it."""

import json

import pytest

import planning
from kbake.model.errors import KbakeError
from kbake.tune.misses import is_miss_log, read_misses
from kbake.tune.sheets import Disk

SOLVER = "problem: {kind: str, dtype: [f16, f32]}\nkernels: [{source: a.hip}]"
GOOD = {"kind": "größe", "dtype": "f16"}


def line(problem):
    miss = {"package": "lib", "solver": "s", "arch": "sm_90", "num_cu": None, "origin": "default", "problem": problem}
    return json.dumps(miss, ensure_ascii=False, separators=(",", ":")).encode()


@pytest.fixture
def read(tmp_path):
    solver = planning.plan(SOLVER).solver

    def read(*lines):
        (path := tmp_path / "log").write_bytes(b"\n".join(lines).replace(b'"s"', f'"{solver.name}"'.encode()))
        faults = []
        assert is_miss_log(Disk(), str(path))
        return read_misses(Disk(), str(path), "lib", solver, faults), faults

    return read


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        pytest.param(line(GOOD).partition(b"\xb6")[0], "the line is damaged", id="cut inside a character"),
        pytest.param(b"{", "the line is damaged", id="cut after one byte"),
        pytest.param(line(GOOD).replace(b"\xb6", b"?"), "the line is damaged", id="not UTF-8"),
        pytest.param(line(GOOD | {"dtype": "f64"}), "not a declared value", id="a value of an earlier version"),
        pytest.param(line({"kind": "a"}), "'dtype' is missing", id="the fields of an earlier version"),
        pytest.param(line(GOOD | {"kind": ""}), "a tuning row cannot hold", id="an empty cell would match all"),
        pytest.param(line(GOOD | {"kind": "a "}), "a tuning row cannot hold", id="a cell loses its spaces"),
    ],
)
def test_a_line_is_passed_over_with_its_reason(read, bad, words):
    found, (fault,) = read(bad, line(GOOD))
    assert found == [(2, GOOD)]
    assert "log:1: " in fault and words in fault
    with pytest.raises(KbakeError, match=f"has no problem of .*{words}"):
        read(bad)
