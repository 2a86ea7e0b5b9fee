"""examples/nightly, played as a CI runner would: each night has a new checkout, and only the state is kept."""

import json
import os
import subprocess
import sys

import pytest

import needs
from harness import REPOSITORY, Run, environment

EXAMPLE = REPOSITORY / "examples/nightly"


def test_the_workflow_and_the_script_pass_their_linters():
    subprocess.run([needs.program("actionlint"), EXAMPLE / "nightly.yml"], check=True)
    subprocess.run([needs.program("shellcheck"), EXAMPLE / "nightly.sh"], check=True)


@pytest.fixture
def night(scale, tmp_path):
    scale.script("bin/scons", f'exec "{sys.executable}" -m SCons "$@"')
    scale.script("bin/kbake", f'exec "{sys.executable}" -m kbake "$@"')

    def play(day, archs, *more, **variables):
        checkout = scale.copy(tmp_path / f"checkout {day}").root
        variables |= {"NIGHTLY_DATE": f"2030010{day}", "NIGHTLY_MAX_GROWTH": "50%", "GPU_TARGETS": archs}
        clang = f"clang={scale.variables['clang']}"
        done = subprocess.run(
            [EXAMPLE / "nightly.sh", "1.2", tmp_path / "kept state", "out", clang, *more],
            cwd=checkout,
            env=environment({"PATH": f"{scale.root}/bin:{os.environ['PATH']}", **variables}),
            capture_output=True,
            text=True,
        )
        out = checkout / "out"
        checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=out, text=True)
        assert len(checked.splitlines()) == sum(path.is_file() for path in out.rglob("*")) - 1
        assert f"lib 1.2~2030010{day}" in (out / "report.html").read_text()
        return Run(done.returncode, done.stdout, done.stderr, json.loads((checkout / "build/report.json").read_text()))

    return play


def test_a_regression_fails_each_night_until_it_is_accepted(scale, tmp_path, night):
    run = night(1, "gfx90a;gfx942")
    assert (run.status, len(run.compiled)) == (0, 3), run.output

    run = night(2, "gfx90a;gfx942")
    assert (run.status, run.compiled) == (0, []), run.output
    assert "no change" in run.stdout

    scale.append("kernels/scale/tuning/gfx90a.csv", "gfx90a,104,64,3,\n")
    run = night(3, "gfx90a;gfx942")
    assert (run.status, run.compiled) == (0, ["scale 3"]), run.output
    assert "+ config factor=3" in (tmp_path / "checkout 3/out/diff.txt").read_text()

    night(4, "gfx90a").refused("lost coverage: gfx942 is gone", "NIGHTLY_ACCEPT")
    assert "gfx942 is gone" in (tmp_path / "checkout 4/out/report.html").read_text()
    assert (tmp_path / "kept state/last/lib-1.2~20300103-gfx942.kbake").exists()

    assert night(5, "gfx90a", NIGHTLY_ACCEPT="true").status == 0
    assert [path.name for path in (tmp_path / "kept state/last").glob("*.kbake")] == ["lib-1.2~20300105-gfx90a.kbake"]


def test_nights_that_publish_other_formats_are_checked_all_the_same(scale, tmp_path, night):
    needs.program("dpkg-deb"), needs.program("rpmbuild")
    run = night(1, "gfx90a", "format=deb,rpm")
    assert run.status == 0, run.output
    published = os.listdir(tmp_path / "checkout 1/out")
    assert {"lib-gfx90a_1.2~20300101_all.deb", "lib-gfx90a-1.2~20300101-1.noarch.rpm"} < set(published)
    assert os.listdir(tmp_path / "kept state/last") == ["lib-1.2~20300101-gfx90a.kbake"]

    (scale.root / "kernels/scale/tuning/gfx90a.csv").unlink()
    night(2, "gfx90a", "format=kbake; kdb wheel").refused("lost tuning: gfx90a: scale", "NIGHTLY_ACCEPT")
