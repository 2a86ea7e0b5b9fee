"""Plans that change once the objects are there: an object's own limits, and candidates that fail."""

import shutil

import pytest

import kbake
from harness import cli, hip

TILED = """\
problem: {n: int}
params: {t: [1, 2, 3, 4]}
default: {t: 1}
kernels:
  - {source: k.hip, defines: {T: "${t}"}, block: [64], grid: [1], shared_bytes: 32768}
"""
SOURCE = """\
#if T == 4
#include "large.h"
#else
#define WORDS (T * 3000)
#endif
extern "C" __attribute__((global)) void k(int *out) {
    __attribute__((shared)) volatile int tile[WORDS];
    tile[*out] = T;
    *out = tile[1];
}
"""


def chosen(project):
    solution = project.open().select("s", problem={"n": 8})
    return solution.origin, solution.config["t"]


def test_a_row_that_its_object_keeps_from_launching_gives_way_to_the_next(project):
    rows = "arch,n,t,time_ms\ngfx90a,8,4,1\ngfx90a,8,3,2\ngfx90a,8,2,3\n"
    project.solver("s", TILED, k_hip=SOURCE, large_h="#define WORDS 9000\n", tuning__t_csv=rows)
    run = project.build()
    assert run.compiled == ["s 1", "s 2", "s 3", "s 4"]
    assert (run.report["jobs"], run.report["reused"], chosen(project)) == (2, 0, ("tuned", 2))
    assert "t.csv:2: row left out: it cannot launch: kernel 1 needs 68,768 bytes of LDS (36,000 static" in run.stderr
    assert cli("verify", project.archive()).status == 0
    idle = project.build()
    assert (idle.report["ran"], idle.report["warnings"]) == ([], run.report["warnings"])
    project.append("kernels/s/solver.yaml", "# a comment\n")
    assert project.scons("-q").status == 0
    assert project.build().report["ran"] == []

    packed = project.archive().read_bytes()
    project.archive().unlink()
    shutil.rmtree(project.root / "build/store")
    project.build()
    assert project.archive().read_bytes() == packed

    project.write("kernels/s/large.h", "#define WORDS 8192\n")  # only the dropped job reads it
    assert project.build().compiled == ["s 4"]
    assert chosen(project) == ("tuned", 4)
    project.assert_as_clean()


def test_a_default_whose_object_refuses_its_block_fails_the_build_each_time(project):
    project.solver("s", "kernels: [{source: k.cl, block: [512]}]", k_cl="kernel void k(global int *x) { *x = 1; }")
    for _ in range(2):
        project.scons().refused("no default can launch on gfx90a", "block of 512, and its object allows 256")
    assert not (project.root / "dist").exists() or not list((project.root / "dist").iterdir())


@pytest.fixture
def sweep(project):
    source = hip("k", "T", '#include "bad.h"\nstatic_assert(T != BAD, "no such tile");')
    return project.solver("s", TILED + "failed_candidates: skip\n", k_hip=source, bad_h="#define BAD 3\n")


def packaged(project):
    return sorted(each.config["t"] for each in project.open().candidates("s", problem={"n": 8}))


def test_a_candidate_that_fails_is_left_out_and_listed(sweep):
    run = sweep.build("configs=all")
    assert (run.compiled, run.report["failed"], packaged(sweep)) == (["s 1", "s 2", "s 4"], [], [1, 2, 4])
    (warning,) = run.report["warnings"]
    name, _, words = warning.partition(": ")
    assert words.startswith("candidate left out") and "no such tile" in words
    with pytest.raises(kbake.NoKernel):
        sweep.open().select("s", problem={"n": 8}, config={"t": 3})
    assert sweep.scons("-q", "configs=all").status == 0
    assert sweep.build("configs=all").report["warnings"] == [warning]
    sweep.scons("configs=all", name).refused("no such tile", "To repeat it")
    sweep.write("kernels/s/bad.h", "#define BAD 9\n")
    assert sweep.build("configs=all").report["warnings"] == []
    assert packaged(sweep) == [1, 2, 3, 4]


def test_a_candidate_that_cannot_be_scanned_is_tried_in_each_build(sweep):
    sweep.write("kernels/s/bad.h", '#define BAD 9\n#if T == 2\n#include "later.h"\n#endif\n')
    assert "later.h" in sweep.build("configs=all").report["warnings"][0]
    sweep.write("kernels/s/later.h", "")
    assert sweep.build("configs=all").compiled == ["s 2"]


def test_a_row_a_default_or_a_solver_without_the_key_still_fails(sweep):
    sweep.write("kernels/s/tuning/t.csv", "arch,n,t\ngfx90a,8,3\n")
    sweep.scons("configs=all").refused("no such tile")
    (sweep.root / "kernels/s/tuning/t.csv").unlink()
    sweep.replace("kernels/s/solver.yaml", "{t: 1}", "{t: 3}")
    sweep.scons("configs=all").refused("no such tile")
    sweep.write("kernels/s/solver.yaml", TILED)
    sweep.scons("configs=all").refused("no such tile")
