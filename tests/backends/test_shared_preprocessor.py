"""Jobs that share a run of the preprocessor get the key, and the inputs, that they get alone."""

import pytest

import needs
from harness import hip, opencl

SOLVER = """\
params: {{n: [1, 2, 3]}}
default: {{n: 1}}
kernels: [{{source: {source}, include: [../include], options: [-O2], defines: {{N: '${{n}}', {defines}}}}}]
"""
BRANCHES = '#if N == 2\n#include "two.h"\n#else\n#include <other.h>\n#endif\n'
ALL = "configs=all"


def declare(project, source, text, defines=""):
    project.solver("k", SOLVER.format(source=source, defines=defines))
    project.write(f"kernels/k/{source}", text)


def spy(project, clang):
    """Gives a function that counts, and forgets, the runs of the preprocessor on a source."""
    log, command = project.write("scans", ""), f"{clang} clang" if clang.endswith("zig") else clang
    project.variables["clang"] = project.script(
        "tools/clang", f'case "$*" in *-fminimize-whitespace*-MT*) echo >> {log};; esac\nexec {command} "$@"'
    )

    def count():
        runs = len(log.read_text())
        log.write_text("")
        return runs

    return count


def assert_same_alone(project, tmp_path):
    """One target at a time is one job at a time, and the shared cache has only the keys of the joint scan."""
    cache = f"cache={tmp_path / 'cache'}"
    project.build(ALL, cache)
    alone = project.copy(tmp_path / "alone")
    for name in alone.names(ALL):
        if ".cu104." in name:
            assert alone.build(ALL, cache, name).compiled == []
    assert alone.build(ALL, cache).report["ran"] == []
    assert alone.archive().read_bytes() == project.archive().read_bytes()


@pytest.mark.parametrize(("source", "language"), [("k.hip", hip), ("sub/k.cl", opencl)])
def test_three_jobs_share_one_run_and_keep_their_own_headers(project, tmp_path, clang, source, language):
    declare(project, source, language("k", "N + V", BRANCHES))
    two = (project.root / "kernels/k" / source).with_name("two.h")
    two.write_text("#define V 10\n")
    project.write("kernels/include/other.h", "#define V 20\n")
    scans = spy(project, clang)
    assert (len(project.build(ALL).compiled), scans()) == (3, 1)
    two.write_text("#define V 11\n")
    assert len(project.build(ALL).report["ran"]) == 1
    project.write("kernels/include/other.h", "#define V 21\n")
    assert project.build(ALL).compiled == ["k 1", "k 3"]
    assert_same_alone(project, tmp_path)


@pytest.mark.parametrize(
    "top",
    [
        "#if __INCLUDE_LEVEL__ == 0\n#define V 5\n#else\n#define V 0\n#endif",
        "#define GLUE(a, b) a##b\n#define V (GLUE(__INCLUDE, _LEVEL__) ? 0 : 5)",
        "#define V (__FILE__[*out] + __BASE_FILE__[*out] + 5)",
        '#pragma once\n#ifndef AGAIN\n#define AGAIN\n#define V 0\n#include "k.hip"\n#else\n#undef V\n#define V 5\n',
    ],
)
def test_a_source_that_could_tell_is_scanned_alone(project, tmp_path, top):
    declare(project, "k.hip", hip("k", "N + V", top) + ("#endif\n" if "AGAIN" in top else ""))
    assert_same_alone(project, tmp_path)
    project.replace("kernels/k/k.hip", "5", "6")
    assert len(project.build(ALL).compiled) == 3


def test_a_define_that_clangs_own_header_reads_is_scanned_alone(project, tmp_path):
    project.variables["clang"] = needs.debian_clang()
    declare(project, "k.cl", opencl("k", "N"), defines="cl_khr_fp16: 1")
    assert_same_alone(project, tmp_path)


def test_only_the_job_that_cannot_be_preprocessed_fails(project):
    declare(project, "k.hip", hip("k", "N", "#if N == 2\n#error not this one\n#endif"))
    run = project.scons(ALL, "-k").refused("k.hip:2:2: error: not this one")
    assert run.compiled == ["k 1", "k 3"]
    assert "/proc/self" not in run.output
