"""`kbake diff`, and the size budget."""

import os
import shutil

import pytest

from harness import cli, hip
from nights import SIZED, two_nights


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    return two_nights(tmp_path_factory.mktemp("diff") / "project")


@pytest.fixture
def folders(nights):
    return nights.root / "old", nights.root / "dist"


@pytest.fixture
def files(folders):
    return folders[0] / "lib-1.0-gfx90a.kbake", folders[1] / "lib-1.1-gfx90a.kbake"


def solvers(files):
    (arch,) = cli("diff", *files, "--json").json["archs"]
    return {solver["solver"]: solver for solver in arch["solvers"]}


def test_archs_and_solvers_come_go_and_change(folders, files):
    run = cli("diff", *folders, "--json")
    assert run.status == 0
    assert [(arch["arch"], arch["change"]) for arch in run.json["archs"]] == [
        ("gfx908", "removed"),
        ("gfx90a", "changed"),
        ("gfx942", "added"),
    ]
    assert run.json["archs"][1]["size"] == {"old": files[0].stat().st_size, "new": files[1].stat().st_size}
    assert {name: solver["change"] for name, solver in solvers(files).items()} == {
        "fresh": "added",
        "retired": "removed",
        **dict.fromkeys(["hungry", "scale", "sized", "typed"], "changed"),
    }


def test_a_retuned_row_swaps_one_config_and_one_object(files):
    scale = solvers(files)["scale"]
    assert scale["configs"] == {"added": [{"factor": 3}], "removed": [{"factor": 2}]}
    assert scale["tuning_rows"] == {"added": 1, "removed": 0, "changed": 1}
    chosen = [
        [(*row[side]["config"].values(), row[side]["origin"]) for side in ("old", "new")] for row in scale["tuning"]
    ]
    assert [(row["change"], row["problem"]) for row in scale["tuning"]] == [
        ("changed", {"n": 1024}),
        ("added", {"n": 64}),
    ]
    assert chosen == [[(2, "tuned"), (3, "tuned")], [(1, "default"), (1, "tuned")]]
    assert [(each["change"], each["targets"][0][:20]) for each in scale["objects"]] == [
        ("added", "scale.gfx90a.cu104.3"),
        ("removed", "scale.gfx90a.cu104.2"),
    ]


def test_a_changed_object_shows_its_size_registers_spills_and_lds(files):
    (changed,) = solvers(files)["hungry"]["objects"]
    old, new = (changed[side]["entries"]["hungry"] for side in ("old", "new"))
    assert (old["lds_bytes"], new["lds_bytes"], old["vgpr_spills"]) == (32, 640, 0)
    assert changed["targets"][0] in {target["name"] for target in cli("list", files[1], "--json").json}
    (line,) = (line for line in cli("diff", *files).stdout.splitlines() if "~ object hungry" in line)
    for text in (f"size {changed['old']['size']} -> ", f"vgprs {old['vgprs']} -> ", "lds_bytes 32 -> 640"):
        assert text in line
    assert f"vgpr_spills 0 -> {new['vgpr_spills']}" in line


def test_lost_coverage_can_fail(folders):
    """legacy-rocm-build 4625: an arch vanished between releases."""
    run = cli("diff", *folders, "--fail-on", "coverage", "--json")
    assert run.refused("lost coverage: gfx908 is gone").status == 3
    assert run.json["lost_coverage"] == [
        "gfx908 is gone",
        "gfx90a: retired was complete, and is gone",
        "gfx90a: sized has no kernel for n=2",
        "gfx90a: typed no longer takes dtype=f64",
        "gfx90a: typed no longer applies to dtype=f16",
    ]


def test_new_spills_can_fail_and_fewer_pass(files):
    cli("diff", *files, "--fail-on", "spills").refused("new spills: gfx90a: hungry: hungry.gfx90a.", "up from 0")
    assert cli("diff", *reversed(files), "--fail-on", "spills").status == 0


def test_a_retuned_row_is_no_lost_tuning_but_a_dropped_one_is(files):
    assert cli("diff", *files, "--fail-on", "tuning").status == 0
    run = cli("diff", *reversed(files), "--fail-on", "tuning", "--json").refused("lost tuning: gfx90a: scale")
    assert (run.status, run.json["lost_tuning"]) == (3, ["gfx90a: scale is no longer tuned for n=64"])


def test_growth_can_fail(files):
    old, new = (path.stat().st_size for path in files)
    assert cli("diff", *files, "--max-growth", new - old).status == 0
    cli("diff", *files, "--max-growth", new - old - 1).refused("gfx90a grew past --max-growth")
    assert cli("diff", *files, "--max-growth", f"{100 * (new - old) // old + 1}%").status == 0
    cli("diff", *files, "--max-growth", "0.5%").refused("gfx90a grew")
    assert cli("diff", *reversed(files), "--max-growth", "0").status == 0


def test_a_build_equals_itself(folders):
    run = cli("diff", folders[1], folders[1], "--fail-on", "coverage,spills,change", "--max-growth", "0")
    assert (run.status, run.stdout.splitlines()[1:]) == (0, ["no change"])


@pytest.mark.parametrize(
    ("names", "lost", "changed"),
    [
        (("lib-1.0-kdb", "lib-1.1-kdb"), "k.hip.o '-DN=2 -mcpu=gfx90a'", False),
        (("lib_gfx90a.kpack", "lib_gfx90a.kpack"), "sized/default/n=2#0", True),
    ],
)
def test_kernel_dbs_and_kpacks_are_compared_by_name(folders, names, lost, changed):
    run = cli("diff", folders[0] / names[0], folders[1] / names[1], "--fail-on", "coverage,spills")
    run.refused(f"has no kernel for entry={lost}", "hungry spills")
    assert ("~ object hungry/default#0" in run.stdout) == changed


def test_mistakes_are_one_message(folders, files, tmp_path):
    cli("diff", *files, "--fail-on", "covrage").refused("did you mean 'coverage'")
    cli("diff", *files, "--max-growth", "lots").refused("--max-growth 'lots'")
    cli("diff", files[0], tmp_path / "absent").refused("absent")
    cli("diff", files[0], tmp_path).refused("no .kbake file here")
    cli("diff", files[0], folders[1] / "lib_gfx90a.kpack").refused("two of one format")
    for path in files:
        shutil.copy(path, tmp_path)
    cli("diff", files[0], tmp_path).refused("several packages (lib 1.0, lib 1.1)")


def test_a_new_version_or_a_dropped_row_loses_nothing_but_turning_partial_does(project):
    project.solver("sized", "problem: {n: int}\nkernels: [{source: k.hip}]", k_hip=hip("k"), problems_csv="n\n1\n")
    project.with_scale().build("dist_dir=old")
    old, new = project.root / "old", project.root / "dist"
    project.build("version=2", "dist_dir=renamed")
    assert cli("diff", old, project.root / "renamed", "--fail-on", "change").status == 0
    project.write("kernels/sized/solver.yaml", SIZED)
    project.build("configs=defaults", "code_object_version=4")
    assert cli("diff", old, new, "--json").json["lost_coverage"] == ["gfx90a: sized was complete, and is partial"]
    text = cli("diff", old, new).stdout
    assert "~ toolchain clang: code_object_version 5 -> 4" in text
    assert "~ setting configs=: tuned -> defaults" in text


def test_two_clean_builds_name_the_kernels_that_a_compiler_varied(scale):
    """llvm-project 4513: the compiler itself was not deterministic."""
    scale.replace("kernels/scale/scale.hip", "+ BIAS;", "+ NOISE;")
    scale.write("kernels/include/inner.h", "#ifndef NOISE\n#define NOISE 0\n#endif\n")
    scale.wrap_compiler('case " $* " in *FACTOR=2*) set -- -DNOISE=$$ "$@";; esac')
    for name in ("one", "two"):
        scale.build(f"build_dir=build-{name}", f"dist_dir={name}")
    run = cli("diff", scale.root / "one", scale.root / "two", "--fail-on", "change", "--json")
    (arch,) = run.refused("gfx90a was changed").json["archs"]
    ((changed,),) = (solver["objects"] for solver in arch["solvers"])
    assert not arch["toolchain"]
    assert changed["targets"] == [name for name in scale.names() if name.startswith("scale.gfx90a.cu104.2-")]


def test_a_size_budget_fails_the_build_and_keeps_the_last_good_archive(scale):
    """nixpkgs 230881: outputs passed a size limit."""
    scale.build()
    good = scale.archive().read_bytes()
    budget = f"size_budget={len(good)}"
    assert scale.scons(budget, "-q").status == 0
    scale.scons(f"size_budget={len(good) - 1}", "format=kbake,kpack").refused(f"{len(good):,} bytes", "solvers: scale ")

    scale.append("kernels/scale/tuning/gfx90a.csv", "gfx90a,104,8,3,\n")
    run = scale.scons(budget).refused("gfx90a", "over the size budget")
    assert "size budget" in run.report["errors"][0]
    assert (os.listdir(scale.root / "dist"), scale.archive().read_bytes()) == ([scale.archive().name], good)
    assert scale.build("size_budget=1M").compiled == []
    sizes = cli("inspect", scale.archive(), "--json").json
    assert 0 < sizes["solvers"]["scale"]["packed_bytes"] < sizes["size"] > len(good)
