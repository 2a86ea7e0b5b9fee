"""Rebuilding a kernel DB from its keys."""

import json
import sqlite3
from contextlib import closing

import pytest

from harness import assembly, hip, opencl
from kbake.libraries.miopen.kdb.reader import rows

KEYS = [
    ("fill.s.o", " -Wa,-defsym,N=1 -mcpu=gfx90a"),
    ("fill.s.o", "-Wa,-defsym,N=1  -mcpu=gfx90a"),
    ("fill.s.o", "-Wa,-defsym,N=2 -mcumode -mwavefrontsize64 -mcpu=gfx90a"),
    ("add.cl.o", " -DV=1 -DV=1 -mllvm -amdgpu-function-calls=false -mcpu=gfx90a"),
    ("mul.cpp.o", " -DV='2' -mcpu=gfx90a"),
]


def lines(keys):
    return "".join(json.dumps({"kernel_name": name, "kernel_args": args}) + "\n" for name, args in keys)


@pytest.fixture
def listed(project):
    project.write("src/asm/deep/fill.s", assembly("fill", '.include "body.inc"'))
    project.write("src/shared/body.inc", "s_nop N\n")
    project.write("src/shared/value.h", "#define W V\n")
    project.write("src/add.cl", opencl("add", "W + __OPENCL_VERSION__ + MINE", '#include "value.h"'))
    project.write("src/mul.cpp", hip("mul", "W + __HIP_PLATFORM_AMD__", '#include "value.h"'))
    others = [("fill.s.o", "-mcpu=gfx942"), ("conv.mlir.o", " --x2 1"), KEYS[0]]
    declaration = "keys: keys.jsonl\ninclude: [../../src]\noptions: {opencl: [-DMINE=1]}"
    return project.solver("db", declaration, keys_jsonl=lines(KEYS + others))


def test_keys_come_out_byte_for_byte_and_each_is_tracked(listed):
    run = listed.build("format=kbake,kdb", "arch=gfx90a:xnack-")
    assert (run.report["jobs"], run.report["compiled"]) == (5, 4)
    assert "1 .mlir keys are left out" in run.stderr
    (path,) = listed.root.glob("dist/*/gfx90a.kdb")
    with closing(sqlite3.connect(path)) as database:
        assert sorted(database.execute("SELECT kernel_name, kernel_args FROM kern_db")) == sorted(KEYS)
    assert listed.open().select("db", problem={"name": "mul.cpp.o", "args": KEYS[4][1]}).kernels[0].entry == "mul"
    listed.write("src/shared/value.h", "#define W (V + 1)\n")
    assert listed.build("arch=gfx90a:xnack-").report["compiled"] == 2
    listed.append("kernels/db/keys.jsonl", lines([("fill.s.o", "-Wa,-defsym,N=3 -mcpu=gfx90a")]))
    assert listed.build("arch=gfx90a:xnack-").reasons == {"new key in keys.jsonl"}


def test_options_that_could_load_run_or_write_are_refused(listed):
    options = [
        *(
            "-fplugin=x.so",
            "-fpass-plugin=x.so",
            "-Xclang -load",
            "-mllvm -load=x.so",
            "-mllvm -amdgpu-dump-hsa-metadata",
        ),
        *("-B/tmp", "--ld-path=x", "-o /tmp/x", "-MF x", "-Wp,-MD,x", "-Wl,-o,x", "-Wa,-defsym,A=1,-o,x", "@file"),
        *("--config=x", "-save-temps", "-ftime-trace=x", "-gsplit-dwarf", "other.s", "-DA\n-o", "-mllvm"),
    ]
    listed.write("kernels/db/keys.jsonl", lines(("fill.s.o", f"-mcpu=gfx90a {option}") for option in options))
    assert listed.scons().refused("keys.jsonl:1: the option '-fplugin=x.so'").stderr.count("is refused") == len(options)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (lines([("../fill.s.o", "-mcpu=gfx90a")]), "is not a bare file name"),
        (lines([("gone.s.o", "-mcpu=gfx90a")]), "keys.jsonl:1: no file 'gone.s' below"),
        (lines([("fill.s.o", "")]), "must name one processor"),
        (lines([("fill.s.o", "-mcpu=gfx90a\t-O3")]), "in kernel_args is no processor"),
        (lines(KEYS[:1]).replace("}", "},"), "(Extra data, column "),
        ("fill.s.o,-mcpu=gfx90a\n", "keys.jsonl:1: cannot read"),
    ],
)
def test_mistakes(listed, line, words):
    listed.write("kernels/db/keys.jsonl", line)
    listed.scons().refused(words)


def test_a_name_in_two_folders_is_ambiguous(listed):
    listed.write("src/asm/fill.s", assembly("other"))
    listed.scons().refused("'fill.s' is both")


def test_gfx908_gets_the_macro_that_miopen_adds_for_it(listed):
    listed.write("src/mul.cpp", hip("mul", "CK_AMD_BUFFER_ATOMIC_FADD_RETURNS_FLOAT"))
    listed.write("kernels/db/keys.jsonl", lines([("mul.cpp.o", " -mcpu=gfx908")]))
    assert listed.build("arch=gfx908").report["compiled"] == 1


@pytest.mark.parametrize(
    ("arch", "built", "warning"),
    [
        ("gfx942:xnack-", ["xnack-"], "1 key for gfx942:xnack+ cannot be built for gfx942:xnack-"),
        ("gfx942:sramecc-:xnack+", ["xnack+"], "cannot be built for gfx942:sramecc-:xnack+"),
        ("gfx942", ["xnack+", "xnack-"], None),
        ("gfx1030", [], "the keys are for gfx942:sramecc+:xnack-, gfx942:xnack+, so gfx1030 gets no kernel"),
    ],
)
def test_a_key_is_built_only_for_a_target_that_it_fits(project, arch, built, warning):
    keys = [("k.cl.o", " -mcpu=gfx942:sramecc+:xnack-"), ("k.cl.o", " -mcpu=gfx942:xnack+")]
    run = project.solver("db", "keys: keys.jsonl", keys_jsonl=lines(keys), k_cl=opencl("k")).build(
        f"arch={arch}", "format=kdb"
    )
    (path,) = project.root.glob("dist/*/*.kdb")
    assert sorted(row.args[-6:] for row in rows(str(path))) == built
    assert [warning in each for each in run.report["warnings"]] == ([True] if warning else [])
