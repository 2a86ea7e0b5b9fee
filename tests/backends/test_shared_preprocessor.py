"""Jobs that share a run of the preprocessor get the key, and the inputs, that they get alone."""

import hashlib
import os
import random
import subprocess

import pytest

import needs
from harness import cli, hip, opencl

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


def test_one_header_under_two_names_finds_the_neighbours_of_each(project):
    top = '#if N == 1\n#include "one/body.h"\n#else\n#include "two/body.h"\n#endif'
    declare(project, "k.hip", hip("k", "BYTES", top))
    project.write("kernels/k/one/body.h", '#include "traits.h"\n')
    project.link("kernels/k/two/body.h", "../one/body.h")
    for folder, size in (("one", 2), ("two", 4)):
        project.write(f"kernels/k/{folder}/traits.h", f"#define BYTES {size}\n")
    project.build(ALL, "audit=all")
    assert project.manifest()["solvers"]["k"]["objects"] == 2


FOLDERS = ["", "a/", "b/", "a/c/"]
QUESTIONS = [
    *("+ __INCLUDE_LEVEL__", "+ sizeof(__FILE__)", "+ sizeof(__BASE_FILE__)", "+ sizeof(__FILE_NAME__)"),
    *("+ __LINE__", "+ __COUNTER__", "+ __builtin_LINE()", "+ __builtin_FILE()[0]"),
    *("#if __INCLUDE_LEVEL__ > 1\n+ 7\n#endif", "#if __has_include(__FILE__)\n+ 11\n#endif"),
    *('#if __has_include("t0.h")\n+ 13\n#endif', "#if __has_include_next(<t1.h>)\n+ 17\n#endif"),
]


def generate_solver(project, name, chance):
    """Each header adds terms to one sum, and includes only headers of a higher number, so any layout compiles."""
    home, has_links, asks = f"kernels/{name}/", chance.random() < 0.6, chance.random() < 0.4

    def include(level):
        header = f"t{chance.randrange(level, 4)}.h"
        # The folder `last` is searched last and has each of these spellings, so every include finds something.
        spelt = chance.choice(["", "", "./", "a/", "b/", "d/", "a/c/", "a/../b/"]) + header
        return chance.choice([f'#include "{spelt}"', f'#include "{spelt}"', f"#include <{spelt}>"])

    def body(level):
        lines = ["#pragma once"] * (chance.random() < 0.3) + [f"+ {chance.randrange(10**6)}"]
        for _ in range(chance.randrange(3) + 2 * (level == 0) if level < 4 else 0):
            lines.append(chance.choice([include(level), f"#if N % {chance.randrange(2, 4)}\n{include(level)}\n#endif"]))
        return "\n".join([*lines, *[chance.choice(QUESTIONS)] * (asks and chance.random() < 0.3), ""])

    for level in range(4):
        for folder in (*FOLDERS, "d/"):
            project.write(f"{home}last/{folder}t{level}.h", f"+ {chance.randrange(10**6)}\n")
        real = [project.write(f"{home}{f}t{level}.h", body(level + 1)) for f in chance.sample(FOLDERS, 2)]
        for path in (project.root / f"{home}{folder}t{level}.h" for folder in FOLDERS):
            if has_links and not path.exists() and chance.random() < 0.5:
                path.parent.mkdir(exist_ok=True, parents=True)
                chance.choice([os.symlink, os.symlink, os.link])(chance.choice(real), path)
    if has_links:
        project.link(f"{home}d", chance.choice(["a", "b", "a/c"]))
    includes = [*chance.sample([".", "a", "b", "d"], chance.randrange(3)), "last"]
    project.write(f"{home}k.hip", hip("k", "0\n" + body(0).replace("#pragma once\n", "")))
    kernel = f"{{source: k.hip, include: {includes}, options: [-w], defines: {{N: '${{n}}'}}}}"
    project.write(f"{home}solver.yaml", f"params: {{n: [1, 2, 3, 4]}}\ndefault: {{n: 1}}\nkernels: [{kernel}]")


def test_each_object_of_random_sources_links_and_layouts_is_that_of_its_own_commands(project, tmp_path):
    """KBAKE_TEST_SOLVERS and KBAKE_TEST_SEED choose a longer or another run."""
    chance, count = random.Random(os.environ.get("KBAKE_TEST_SEED", "1")), int(os.environ.get("KBAKE_TEST_SOLVERS", 16))
    for number in range(count):
        generate_solver(project, f"s{number}", chance)
    scans = spy(project, clang := needs.debian_clang())
    project.build(ALL, "num_cu=104", f"lld={needs.program('ld.lld-22')}")
    assert count < scans() < 5 * count, "some solvers must have shared a run, and some not"
    tools = {"PATH": os.path.dirname(os.path.realpath(clang))}
    for target in cli("list", project.archive(), "--json").json:
        folder, (made,) = project.root / "kernels" / target["solver"], target["objects"]
        for step in made["commands"]:
            subprocess.run(step["argv"], cwd=folder, env=tools, check=True)
        assert hashlib.sha256((folder / "kernel.co").read_bytes()).hexdigest() == made["sha256"], target["name"]
