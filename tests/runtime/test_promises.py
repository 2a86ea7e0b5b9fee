"""What kbake.h promises about memory, threads and wrong calls. The checks themselves are in runtime/tests/."""

import pytest

import c_library
import planning
from c_library import Calls, run
from rewriting import FORMAT_2, rewritten


@pytest.mark.parametrize(
    "promise",
    [
        "results_outlive_the_library",
        "wrong_calls_are_refused",
        "the_cache_keeps_its_limit",
        "threads_share_a_library",
        "a_forked_process_shares_a_library",
    ],
)
def test_with_no_fault_of_memory(sanitized, library, promise):
    assert run(sanitized / "tests/contract", promise, library.root / "dist") == ""


def test_threads_do_not_race(shared_folder, library, tmp_path):
    program = c_library.build("threads", shared_folder) / "tests/contract"
    run(program, "threads_share_a_library", library.root / "dist", env={"KBAKE_MISS_LOG": tmp_path / "log"})
    assert (tmp_path / "log").read_text()


def test_any_allocation_may_fail(sanitized, library):
    # Keeping the stack of each allocation would take most of the time.
    options = {"ASAN_OPTIONS": "malloc_context_size=0:quarantine_size_mb=4"}
    assert int(run(sanitized / "tests/starve", library.archive(), env=options)) > 300


@pytest.mark.parametrize("logs_misses", [False, True])
def test_a_repeated_select_allocates_nothing(plain, library, tmp_path, logs_misses):
    declaration = (
        "{problem: {m: int, n: int}, params: {t: [1, 2]}, default: {t: 1}, valid: [\"'x' + str(t) in ['x1', 'x2']\"],"
        " nearest: {fields: [m, n], distance: ratio}, kernels: [{source: a.hip}]}"
    )
    rows = "arch,m,n,t\n" + "".join(f"gfx90a,{m},{n},2\n" for m in range(2, 60, 2) for n in range(2, 60, 2))
    nearest = planning.parts_of(planning.plan(declaration, rows)).write(tmp_path / "nearest.kbake")
    gemm = [library.root / "dist", "gemm", "gfx90a:xnack-", "dtype", "F16", "n", 1024, "k", 8192, "m"]
    variables = {"KBAKE_MISS_LOG": tmp_path / "log" if logs_misses else None}
    for arguments in ([*gemm, 1024], [*gemm, 7], [nearest, "s", "gfx90a", "m", 31, "n", 7]):
        first, later = map(int, run(plain / "tests/count_allocations", *arguments, env=variables).split())
        assert first > 0 == later


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda manifest, _: manifest.update(format_version=4), "format version 4, where this libkbake reads up to 3"),
        (lambda manifest, _: manifest.update(format="other"), "a ZIP file with no kbake manifest"),
        (lambda manifest, _: manifest.update(padding=" " * (64 << 20)), "over the limit"),
        (lambda manifest, _: next(iter(manifest["members"].values())).update(unpacked_size=(512 << 20) + 1), "limit"),
        (
            lambda manifest, _: manifest["members"].update(
                {n: {"sha256": "", "size": 0, "unpacked_size": 512 << 20} for n in range(513)}
            ),
            "limit",
        ),
    ],
)
def test_a_manifest_past_the_limits_is_refused_as_in_python(plain, tmp_path, change, words):
    calls = Calls()
    calls.open(rewritten(FORMAT_2, tmp_path / "a.kbake", change))
    ((_, python, c),) = calls.side_by_side(plain)
    assert python.status == c.status == "bad archive"
    assert words in c.message


def test_a_list_that_claims_more_items_than_there_are_bytes_is_refused_before_it_is_allocated(sanitized, tmp_path):
    class Lying(planning.Parts):
        def packed_index(self):
            return b"\xdd\xff\xff\xff\xff"

    calls = Calls()
    calls.open(Lying(*planning.parts_of(planning.plan("kernels: [{source: a.hip}]"))).write(tmp_path / "a.kbake"))
    calls.select()
    assert calls.compare(sanitized)["bad archive"] == 1
