"""shard=I/N: disjoint shares that add up to the whole build."""

import shutil

import pytest

from harness import hip

ALL = ("configs=all", "arch=gfx90a,gfx942")


def jobs(run):
    return {job["target"] for job in run.report["ran"] if job["compiled"]}


@pytest.fixture
def ten(scale):
    """Ten jobs, in units of four and of one."""
    return scale.solver("lone", "kernels: [{source: lone.hip}]", lone_hip=hip("lone"))


def test_shards_on_separate_machines_merge_by_content_and_equal_the_whole_build(ten, tmp_path):
    cache = f"cache={tmp_path / 'cache'}"
    shares = []
    for number, archs in enumerate(["gfx90a,gfx942", "gfx942,gfx90a", "gfx942,gfx90a"], 1):
        machine = ten.copy(tmp_path / ("deeper/" * number) / "checkout")
        run = machine.build(
            "compile", *ALL, f"arch={archs}", f"shard={number}/3", cache, env={"PYTHONHASHSEED": number}
        )
        assert (run.report["jobs"], run.report["reused"]) == (len(jobs(run)), 0)
        assert not (machine.root / "dist").exists()
        shares.append(jobs(run))
    assert [len(share) for share in shares] == [4, 3, 3]
    assert len(set().union(*shares)) == 10
    assert ten.build("package", *ALL, cache).report["compiled"] == 0
    ten.assert_as_clean(*ALL)


def test_a_share_does_not_depend_on_what_is_fresh_and_finishes_nothing(ten, tmp_path):
    share = jobs(ten.copy(tmp_path / "cold").build("compile", *ALL, "shard=2/2"))
    ten.build("solver=lone", *ALL)
    preview = ten.build("-n", "compile", *ALL, "shard=2/2").stdout
    assert jobs(ten.build("compile", *ALL, "shard=2/2")) == {job for job in share if job.startswith("scale")}
    assert preview.count("would compile") == 4
    assert not list(ten.root.glob("build/state/lib/*/scale.stamp"))
    again = ten.build("compile", *ALL, "shard=2/2").report
    assert (again["compiled"], again["reused"]) == (0, 5)
    rest = jobs(ten.build(*ALL))
    assert len(rest) == 4
    assert not rest & share


def test_a_shard_that_has_nothing_to_compile_still_fills_an_emptied_cache(scale, tmp_path):
    cache = tmp_path / "cache"
    scale.build("compile", "shard=1/1", f"cache={cache}")
    shutil.rmtree(cache)
    assert scale.build("compile", "shard=1/1", f"cache={cache}").compiled == []
    assert scale.copy(tmp_path / "other").build(f"cache={cache}").compiled == []


def test_a_share_may_be_empty(scale):
    assert scale.build("compile", "shard=3/3").report["jobs"] == 0


@pytest.mark.parametrize("targets", [(), ("package",), ("compile", "install"), ("list",)])
def test_a_shard_only_compiles(scale, targets):
    scale.scons("shard=1/2", *targets).refused("shard=", "scons compile")
    assert not (scale.root / "dist").exists()


@pytest.mark.parametrize("value", ["0/2", "3/2", "half"])
def test_a_bad_shard_is_refused(scale, value):
    scale.scons("compile", f"shard={value}").refused(f"shard={value}", "from 1 to N")
