"""The C library's side of the file that KBAKE_MISS_LOG names."""

import json
import os
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from c_library import Calls
from harness import environment
from kbake.archive.miss_log import MAX_BYTES
from random_packages import Package
from rewriting import FORMAT_2

LINE = '{"package":"lib","solver":"scale","arch":"gfx90a","num_cu":null,"origin":"nearest","problem":{"n":%d}}\n'


def select(build, log, *sizes):
    calls = Calls()
    calls.open(FORMAT_2)
    for n in sizes:
        calls.select("scale", problem={"n": n})
    assert {each.status for each in calls.in_c(build, {"KBAKE_MISS_LOG": log})} == {"ok"}


def test_both_readers_write_the_same_bytes_and_neither_repeats_the_other(sanitized, tmp_path, monkeypatch):
    calls = Calls()
    for number in range(12):
        package = Package(f"misses/{number}")
        calls.open(package.write(tmp_path / str(number)))
        for query in [package.query() for _ in range(20)] * 2:
            calls.select(**query)
        calls.select("other", **package.query())
        calls.candidates(**package.query())
        calls.select(**package.query(), config=package.config())
    calls.in_c(sanitized, {"KBAKE_MISS_LOG": tmp_path / "c"})
    monkeypatch.setenv("KBAKE_MISS_LOG", str(tmp_path / "python"))
    calls.in_python()
    expected = (tmp_path / "python").read_bytes()
    assert {json.loads(line)["origin"] for line in expected.splitlines()} == {"default", "nearest", "none"}
    assert (tmp_path / "c").read_bytes() == expected
    calls.in_c(sanitized)
    assert (tmp_path / "python").read_bytes() == expected


def test_processes_note_each_problem_once(plain, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda start: select(plain, tmp_path / "log", *range(start, start + 200)), (1, 1, 50, 100)))
    lines = (tmp_path / "log").read_text().splitlines(True)
    assert (len(lines), set(lines) ^ {LINE % n for n in range(1, 300)}) == (299, set())


def test_a_relative_path_starts_at_the_folder_in_which_the_package_was_opened(sanitized, tmp_path):
    (tmp_path / "later").mkdir()
    calls = Calls()
    calls.chdir(tmp_path)
    calls.open(FORMAT_2)
    calls.chdir("later")
    calls.select("scale", problem={"n": 1})
    assert {each.status for each in calls.in_c(sanitized, {"KBAKE_MISS_LOG": "log"})} == {"ok"}
    assert ((tmp_path / "log").read_text(), os.listdir(tmp_path / "later")) == (LINE % 1, [])


@pytest.mark.parametrize(
    ("before", "added"),
    [
        ("", LINE % 1),
        ('{"pack', "\n" + LINE % 1),
        ('{"pack\n{\n' + LINE % 2, LINE % 1),
        ("arch,m,n\n", ""),
        ('{\n "a": 1\n}\n', ""),
        ("\n", ""),
        ((LINE % 2).ljust(MAX_BYTES - len(LINE % 1), "\n"), LINE % 1),
        ((LINE % 2).ljust(MAX_BYTES - len(LINE % 1) + 1, "\n"), ""),
    ],
    ids=["empty", "cut short", "cut short before", "a sheet", "other JSON", "a blank line", "just room", "full"],
)
def test_what_is_in_the_file_stays(sanitized, tmp_path, before, added):
    (tmp_path / "log").write_text(before)
    select(sanitized, tmp_path / "log", 1)
    assert (tmp_path / "log").read_text().removeprefix(before) == added
    assert (tmp_path / "log").stat().st_size == len(before + added)


def test_a_log_that_cannot_be_written_does_not_disturb_selection(plain, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for log in (tmp_path, tmp_path / "no/folder", tmp_path / "pipe", ""):
        select(plain, log, 1)
    subprocess.run(
        [plain / "kbake-select", FORMAT_2, "scale", "n=1"],
        env=environment({"KBAKE_MISS_LOG": tmp_path / "log"}),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        capture_output=True,
        check=True,
    )
    assert (tmp_path / "log").read_text() == ""
