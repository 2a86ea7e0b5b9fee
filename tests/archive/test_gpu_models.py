"""Tuning rows that name a GPU's model."""

import json
import re

import pytest

import kbake
import planning
from harness import SCALE, cli

SOLVER = "{problem: {n: int}, params: {t: int}, default: {t: 0}, kernels: [{source: a.hip, defines: {T: '${t}'}}]}"
TUNING = """\
arch,num_cu,GPU,n,t
gfx90a,104,AMD Instinct MI210,1,1
gfx90a,104,amd_instinct_mi250,1,2
gfx90a,104,,1,3
gfx90a,110,AMD Instinct MI250X,1,4
gfx90a,104,AMD Instinct MI210,2,5
gfx90a,,,2,6
"""


@pytest.mark.parametrize(
    ("gpu", "n", "order"),
    [
        ("AMD Instinct MI250", 1, [2, 3, 1, 4]),
        ("amd_instinct_MI210", 1, [1, 3, 2, 4]),
        (None, 1, [3, 1, 2, 4]),
        ("AMD Instinct MI250X", 1, [3, 1, 2, 4]),
        ("AMD Instinct MI250", 2, [5, 6]),
    ],
)
def test_within_a_cu_count_the_own_model_comes_before_none_and_the_others(tmp_path, gpu, n, order):
    with planning.packed(planning.plan(SOLVER, TUNING), tmp_path / "a.kbake") as library:
        found = library.candidates("s", num_cu=104, gpu=gpu, problem={"n": n})
        assert [each.config["t"] for each in found if each.origin == "tuned"] == order
        assert library.select("s", num_cu=104, gpu=gpu, problem={"n": n}) == found[0]


def test_two_spellings_of_one_model_conflict_and_a_field_named_gpu_stays_a_field():
    with pytest.raises(kbake.KbakeError, match="disagrees with"):
        planning.plan(SOLVER, TUNING + "gfx90a,104,AMD INSTINCT MI250,1,9\n")
    (row,) = planning.plan(SOLVER.replace("n: int", "gpu: str"), "arch,gpu,t\ngfx90a,big,1\n").rows
    assert (row.problem, row.gpu) == (("big",), "")


def test_the_model_reaches_the_command_the_miss_log_the_diff_and_the_report(scale, monkeypatch):
    scale.write("kernels/scale/solver.yaml", SCALE)
    scale.write(path := "kernels/scale/tuning/gfx90a.csv", "arch,gpu,n,factor\ngfx90a,MI210,8,2\ngfx90a,MI250,8,3\n")
    warnings = scale.build("dist_dir=old").report["warnings"]
    assert f"{path}:2: gpu: no device calls itself 'MI210'; write 'AMD Instinct MI210'" in warnings
    old, new, page = (scale.root / name for name in ("old", "dist", "report.html"))
    assert cli("select", old, "scale", "n=8", "--gpu", "mi250", "--json").json["config"] == {"factor": 3}
    monkeypatch.setenv("KBAKE_MISS_LOG", str(log := scale.root / "misses"))
    cli("select", old, "scale", "n=9", "--gpu", "MI250")
    assert json.loads(log.read_text())["gpu"] == "MI250"

    scale.replace(path, "gfx90a,MI250,8,3\n", "")
    scale.build()
    diff = cli("diff", old, new, "--json").json
    assert diff["lost_tuning"] == ["gfx90a: scale has lost the tuning of the MI250 for n=8"]
    assert diff["archs"][0]["solvers"][0]["tuning_models"]["removed"] == ["MI250"]
    assert cli("report", new, "--since", old, "-o", page).status == 0
    assert re.search("tuning of the MI250 for n=8</td><td[^>]*>factor=3</td><td[^>]*>factor=2<", page.read_text())
    assert "models: MI210" in page.read_text() and "tuning of the MI250" in page.read_text()
