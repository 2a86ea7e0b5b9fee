"""examples/hip, built as a user of Debian unstable would build it."""

import json
import shutil

import kbake
from harness import REPOSITORY, cli
from unstable import unstable


def test_plain_scons_finds_debians_rocm_and_builds_the_example(hip_runtime):
    with unstable() as system:
        example = shutil.copytree(REPOSITORY / "examples/hip", system.folder / "hip")
        run = system.run(example, "scons", "-Q", "arch=gfx90a", "audit=all")
        assert run.status == 0, run.output
        report = json.loads((example / "build/report.json").read_text())
        assert (report["compiled"], report["audited"], report["warnings"]) == (5, 5, [])

        library, problem = kbake.open(example / "dist"), {"rows": 8, "columns": 4096}
        (norm,) = library.select("rmsnorm", problem={"dtype": "f16", **problem}).kernels
        assert norm.entry == "_Z7rmsnormI6__halfLi256ELi1EEvPT_PKS1_S4_if"
        (softmax,) = library.select("softmax", problem={"dtype": "half", **problem}).kernels
        assert softmax.entry == "_ZN9attention7softmaxI6__halfLi256EEEvPT_PKS2_i"
        assert "rmsnorm<__hip_bfloat16, 256, 1>" in cli("list", example / "dist").stdout
        objects = [each for target in cli("list", example / "dist", "--json").json for each in target["objects"]]
        assert {entry["scratch_bytes"] for each in objects for entry in each["entries"].values()} == {0}
        assert cli("verify", example / "dist").status == 0
        hip_runtime.assert_loads("gfx90a", *(example / "dist").glob("*.kbake"))
