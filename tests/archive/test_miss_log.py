"""KBAKE_MISS_LOG: selection notes the problems that have no tuning row."""

import fcntl
import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest

import kbake
import planning
from harness import environment
from kbake.archive import miss_log

SOLVER = """\
problem: {kind: str, n: int}
params: {tile: [1, 2]}
applies: n > 0
valid: [n < 10000]
default: {tile: 1}
nearest: {fields: [n]}
kernels: [{source: a.hip, defines: {TILE: "${tile}"}}]
"""


@pytest.fixture
def library(tmp_path, log):
    return planning.packed(planning.plan(SOLVER, "arch,kind,n,tile\ngfx90a,a,8,2\n"), tmp_path / "p.kbake")


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("KBAKE_MISS_LOG", str(tmp_path / "misses"))
    return tmp_path / "misses"


def lines(log):
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_each_default_nearest_row_and_missing_kernel_is_noted_once(library, log):
    for kind, n in [("a", 8), ("a", 9), ('é"\n', 9), ("a", 10000), ("a", 0), ("a", "x")] * 2:
        with suppress(kbake.KbakeError):
            library.select("s", num_cu=104, problem={"n": n, "kind": kind})
    library.select("s", problem={"kind": "b", "n": 1}, config={"tile": 1})
    library.candidates("s", problem={"kind": "b", "n": 2})
    with pytest.raises(kbake.NoKernel):
        library.select("s", arch="GFX942", problem={"kind": "a", "n": 8})
    start = '{"package":"p","solver":"s","arch":'
    assert log.read_text().splitlines() == [
        start + '"gfx90a","num_cu":104,"origin":"nearest","problem":{"kind":"a","n":9}}',
        start + '"gfx90a","num_cu":104,"origin":"default","problem":{"kind":"é\\"\\n","n":9}}',
        start + '"gfx90a","num_cu":104,"origin":"none","problem":{"kind":"a","n":10000}}',
        start + '"gfx942","num_cu":null,"origin":"none","problem":{"kind":"a","n":8}}',
    ]


def test_many_processes_share_one_log(library, log):
    program = (
        "import kbake\nk = kbake.open('p.kbake')\nfor n in range(1, 301): k.select('s', problem=dict(kind='b', n=n))"
    )
    processes = [subprocess.Popen([sys.executable, "-c", program], cwd=log.parent, env=environment()) for _ in range(4)]
    assert [each.wait() for each in processes] == [0] * 4
    assert sorted(each["problem"]["n"] for each in lines(log)) == list(range(1, 301))


def test_the_log_stops_at_its_limit_and_starts_again_once_it_is_deleted(library, log):
    for n in range(1, 20):
        library.select("s", problem={"kind": "x" * 60_000, "n": n})
    assert len(lines(log)) == 17 and log.stat().st_size <= 1 << 20
    log.unlink()
    library.select("s", problem={"kind": "b", "n": 1})
    assert len(lines(log)) == 1


@pytest.mark.parametrize("start", ['{"package":"p","sol', '{"pack', '{\n{"p'])
def test_a_line_that_was_cut_short_does_not_spoil_the_next_ones(library, log, start):
    log.write_text(start)
    for n in (1, 2):
        library.select("s", problem={"kind": "b", "n": n})
    added = log.read_text().removeprefix(start + "\n")
    assert [json.loads(line)["problem"]["n"] for line in added.splitlines()] == [1, 2]


def test_the_log_is_the_one_that_was_named_when_the_package_was_opened(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KBAKE_MISS_LOG", "relative")
    with kbake.open("p.kbake") as opened:
        (tmp_path / "later").mkdir()
        monkeypatch.chdir("later")
        monkeypatch.setenv("KBAKE_MISS_LOG", "another")
        opened.select("s", problem={"kind": "b", "n": 1})
    assert (len(lines(tmp_path / "relative")), os.listdir()) == (1, [])


@pytest.mark.parametrize("content", ["kind,n\n", '{\n "a": 1\n}\n', "\n"])
def test_another_file_is_left_alone(library, log, content):
    log.write_text(content)
    with pytest.warns(RuntimeWarning, match="misses: this file is not a miss log"):
        assert library.select("s", problem={"kind": "b", "n": 1}).origin == "default"
    assert log.read_text() == content


def test_a_log_that_cannot_be_written_never_fails_a_selection(library, log, monkeypatch):
    monkeypatch.setattr(miss_log, "_LOCK_TRIES", 3)
    with open(log, "w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert library.select("s", problem={"kind": "b", "n": 2}).origin == "default"
    assert log.read_text() == ""
    monkeypatch.setenv("KBAKE_MISS_LOG", str(log / "below"))
    with pytest.warns(RuntimeWarning, match="Not a directory"):
        kbake.open(log.parent / "p.kbake").select("s", problem={"kind": "b", "n": 3})
