"""Options that write files: each job writes in a folder of its own, and the user gets those files under build/."""

import shutil

import pytest

import needs
from harness import hip
from installing import tree
from nvidia_tools import for_nvidia

ALL = ("configs=all", "-j4")


def declare(project, options, source="k.hip", text=None):
    kernel = f"{{source: {source}, include: [../include], options: {options}, defines: {{V: '${{v}}'}}}}"
    project.solver("k", f"params: {{v: [1, 2, 3, 4]}}\ndefault: {{v: 1}}\nkernels: [{kernel}]")
    project.write("kernels/include/bias.h", "#define BIAS 1000\n")
    project.write(
        f"kernels/k/{source}", text or hip("k", "V + BIAS", '#include "../include/bias.h"\n#include <bias.h>')
    )
    return project


def delivered(project, pattern):
    return sorted(project.root.glob(f"build/files/lib/k.*/0/{pattern}"))


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ("[-save-temps]", "k-hip-*.s"),
        ("[--save-temps=obj]", "k-hip-*.s"),
        ("['@flags']", "k-hip-*.s"),
        ("[-Xclang, -ftime-trace=traces/t.json]", "t.json"),
        ("[-O2, -fsave-optimization-record]", "*.opt.yaml"),
        ("[-O2, -foptimization-record-file=../remarks.yaml]", "remarks*.yaml"),
        ("[--serialize-diagnostics, OUTSIDE/words.dia]", "words.dia"),
        ("[-Xclang, -stats-file=stats.json]", "stats.json"),
    ],
)
def test_each_job_gets_its_own_files_and_the_sources_are_left_alone(project, tmp_path, options, pattern):
    (outside := tmp_path / "outside").mkdir()
    project.variables["clang"] = needs.debian_clang()
    declare(project, options.replace("OUTSIDE", str(outside))).write("kernels/k/flags", "-save-temps")
    for left_over in ("k-hip-amdgcn-amd-amdhsa-gfx90a.s", "stats.json", "traces/t.json"):
        project.write(f"kernels/k/{left_over}", "of an earlier run")
    before = tree(project.root / "kernels")
    project.build(*ALL, "audit=all")
    assert (tree(project.root / "kernels"), tree(outside)) == (before, {})
    assert len(delivered(project, pattern)) == project.manifest()["solvers"]["k"]["objects"] == 4
    assert project.build(*ALL).report["ran"] == []


def test_the_files_are_each_jobs_own_and_come_back_from_a_store_or_a_cache(project, tmp_path):
    cache = f"cache={tmp_path / 'cache'}"
    declare(project, "[-save-temps]").build(*ALL, cache)
    texts = [path.read_text() for path in delivered(project, "*.s")]
    assert [hex(1000 + v) in text for v, text in enumerate(texts, 1)] == [True] * 4
    shutil.rmtree(project.root / "build/files")
    other = project.copy(tmp_path / "other")
    for each in (project, other):
        assert each.build(*ALL, cache).compiled == []
        assert [path.read_text() for path in delivered(each, "*.s")] == texts
    project.build("-c")
    assert not delivered(project, "*")


def test_a_response_file_cannot_send_every_job_to_one_path(project):
    declare(project, "['@flags']").write("kernels/k/flags", "-ftime-trace=/tmp/trace.json")
    project.scons().refused("flags", "-ftime-trace=/tmp/trace.json", "bare file name")


@pytest.mark.parametrize("options", ["[-frecord-command-line]", "[-g, -gsplit-dwarf]"])
def test_an_option_that_records_a_path_gives_the_same_bytes_in_every_build(project, options):
    declare(project, options).build()
    project.assert_as_clean()


def test_nvcc_keeps_each_jobs_files_apart(project, tmp_path):
    source = 'extern "C" __global__ void k(int *out) { *out = V; }\n'
    declare(for_nvidia(project, "nvcc"), f"[--keep, --keep-dir, {tmp_path}]", "k.cu", source)
    before = tree(project.root / "kernels")
    project.build(*ALL)
    assert (tree(project.root / "kernels"), list(tmp_path.glob("*.ptx"))) == (before, [])
    assert len({path.read_text() for path in delivered(project, "k.ptx")}) == 4


def test_a_path_that_is_forwarded_to_the_front_end_is_redirected_too(project, tmp_path):
    declare(project, f"[-Xclang, -header-include-file, -Xclang, {tmp_path}/asked.json]")
    project.build(*ALL)
    assert not (tmp_path / "asked.json").exists()
    assert len(list(project.root.glob("build/files/**/asked.json"))) == 4
