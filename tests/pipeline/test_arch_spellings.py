"""The names that `arch=` and GPU_TARGETS take."""

import pytest

from harness import cli, hip
from kbake.model.errors import KbakeError
from kbake.model.target import TargetId, targets_named
from nvidia_tools import for_nvidia


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("gfx110X-all", "gfx1100 gfx1101 gfx1102 gfx1103"),
        ("gfx110X-dgpu", "gfx1100 gfx1101 gfx1102"),
        ("gfx103X-igpu", "gfx1033 gfx1035 gfx1036"),
        ("gfx120x", "gfx1200 gfx1201"),
        ("gfx94X-dcgpu:xnack+", "gfx942:xnack+"),
        ("gfx950-all", "gfx950"),
        ("dcgpu-all", "gfx908 gfx90a gfx942 gfx950 gfx1250"),
        ("gfx90a", "gfx90a"),
        ("gfx9-4-generic:xnack-", "gfx9-4-generic:xnack-"),
        ("gfx90a-xnack-", "gfx90a:xnack-"),
        ("gfx90a-sramecc-on-xnack-off", "gfx90a:sramecc+:xnack-"),
        ("gfx1250:sramecc+:xnack-", "gfx1250:sramecc+"),
        ("8.0", "sm_80"),
        ("9.0a", "sm_90a"),
        ("12.0f", "sm_120f"),
        ("86", "sm_86"),
        ("90a-real", "sm_90a"),
        ("SM100", "sm_100"),
    ],
)
def test_spellings_that_are_understood(word, expected):
    assert list(map(str, targets_named(word))) == expected.split()


@pytest.mark.parametrize(
    ("word", "remedy"),
    [
        ("9.0+PTX", "write sm_90,"),
        ("compute_80", "write sm_80,"),
        ("120-virtual", "write sm_120,"),
        ("native", "amdgpu-arch"),
        ("90a", "write gfx90a or sm_90a$"),
        ("942", "write gfx942$"),
        ("9.0.10", "write gfx90a$"),
        ("gfx110X-dcgpu", "did you mean 'gfx110x-dgpu'"),
        ("gfx110X-all:xnack-", "gfx1100 has no xnack"),
    ],
)
def test_other_spellings_are_told_what_to_write(word, remedy):
    with pytest.raises(KbakeError, match=remedy):
        targets_named(word)


def test_a_family_in_gpu_targets_gets_an_archive_for_each_member(project):
    project.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k"))
    project.build("arch=", env={"GPU_TARGETS": "gfx120X-all;gfx125X-dcgpu"})
    assert len(list(project.root.glob("dist/*"))) == 3
    assert cli("verify", project.root / "dist", "--arch", "gfx120X-all,gfx1250").status == 0
    assert project.manifest("gfx1250")["num_cu"] == [256]
    assert project.open().select("k", arch="gfx1250:sramecc+:xnack-", problem={}).kernels
    assert TargetId("gfx1250").feature("sramecc") == "any"


def test_nvidias_newest_processors_compile(project):
    archs = ["sm_88", "sm_121f", *(f"sm_{number}{suffix}" for number in (103, 107, 110) for suffix in ("", "a", "f"))]
    for_nvidia(project).solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k"))
    assert project.build(f"arch={','.join(archs)}").report["compiled"] == len(archs)
    assert cli("verify", project.root / "dist", "--arch", ",".join(archs)).status == 0
