"""Builds that ask the real MIOpen."""

import bz2
import io
import json
import shutil
import sqlite3
from contextlib import closing

from elftools.elf.elffile import ELFFile

import kbake
import unstable
from harness import cli, opencl
from kbake.libraries.miopen.importer.problem_key import CONFIG_COLUMNS, parse_key
from kbake.libraries.miopen.kdb.reader import rows
from with_miopen import LIBRARY, MiopenProject, conv, looked_up

DIRECT = ["ConvOclDirectFwd"]
KDB = "dist/lib-1.0-kdb/gfx1030.kdb"
TUNED_KEY, TUNED = "2x8x16x16x1x3x3x1x8x2x1x1x0x1x1x0x1x1x0x0x1xNCHWxFP32xF", "8,8,16,16,2,2,4,1,1"


def keys(path):
    return {(row.name, row.args) for row in rows(str(path))}


def perf_db(path):
    """As SQLite, which Debian's MIOpen cannot read."""
    path.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"CREATE TABLE config (id, {', '.join(CONFIG_COLUMNS)})")
        database.execute("CREATE TABLE perf_db (id, solver, config, params)")
        database.execute(f"INSERT INTO config VALUES (1{', ?' * 24})", parse_key(TUNED_KEY)[:24])
        database.execute("INSERT INTO perf_db VALUES (1, 'ConvOclDirectFwd', 1, ?)", [TUNED])


def without_export(library, name):
    """The library with a function that only its own code can call, as in a build that hides its internals."""
    symbols = ELFFile(io.BytesIO(library)).get_section_by_name(".dynsym")
    name_offset = library.index(name + b"\0", symbols.stringtable["sh_offset"]) - symbols.stringtable["sh_offset"]
    starts = range(symbols["sh_offset"], symbols["sh_offset"] + symbols["sh_size"], 24)
    start = next(each for each in starts if int.from_bytes(library[each : each + 4], "little") == name_offset)
    return library[: start + 5] + b"\2" + library[start + 6 :]  # STV_HIDDEN


def test_with_the_deb_installed_an_unchanged_miopen_compiles_nothing():
    with unstable.private() as system:
        # The first line's odd width changes the keys of the second, in a program that runs them in this order.
        project = MiopenProject(system).declare(conv(16, "-F 0").replace("-W 16", "-W 7") + conv(8, "-F 0"), db="db")
        perf_db(project.root / "kernels/conv/db/gfx1030_36.db")
        project.variables = {"arch": "gfx1030", "format": "deb,kdb"}
        project.build()
        (deb,) = project.root.glob("dist/*gfx1030*.deb")
        assert looked_up(project.find("gfx1030", 36), "Unable to load")
        assert system.run_as_root(project.root, "dpkg", "-i", system.inside(deb)).status == 0

        found = set()
        for num_cu in (30, 36):
            log = project.find("gfx1030", num_cu, "MIOPEN_ENABLE_LOGGING_CMD=1")
            assert (log.status, looked_up(log, "Unable to load")) == (0, set())
            assert ("record loaded: ConvOclDirectFwd" in log.stderr) == (num_cu == 36)
            found |= looked_up(log, "Successfully loaded")
        assert found < keys(project.root / KDB)  # the others are for other first problems, and other best solvers
        assert any(args.count("-DMIOPEN_USE_FP32=") == 2 for _, args in found)  # which only a second run asks for
        assert {"naive_conv.cpp.o", "MIOpenIm2d2Col.cl.o", "MIOpenConvDirUni.cl.o"} < {name for name, _ in found}
        installed = project.run("dpkg-query", "-W", "-f=${Version}", "libmiopen1").stdout
        assert project.run("dpkg-query", "-W", "-f=${Depends}", "lib-gfx1030").stdout == f"libmiopen1 (= {installed})"
        assert "for MIOpen 3.4.0" in " ".join(project.run("dpkg", "-s", "lib-gfx1030").stdout.split())

        project.write("kernels/conv/problems.txt", log.stderr)  # the real log names the very same problems
        assert project.work() == (0, 0, 0)


def test_only_what_is_new_is_asked_compiled_and_checked(asking):
    asking.declare(conv(8), solvers=DIRECT).variables |= {"num_cu": "36,40", "format": "kbake,kdb"}
    assert "would compile conv.gfx1030.cu36.ConvOclDirectFwd-default-" in asking.build("-n").stdout
    assert not (asking.root / "build").exists()
    assert asking.work() == (2, 1, 2)
    idle = asking.build()
    assert "MIOpen" not in idle.output
    assert idle.report["written"] == idle.report["warnings"] == []

    asking.append("kernels/conv/problems.txt", conv(16))
    assert asking.work() == (2, 1, 2)
    assert len(keys(asking.root / KDB)) == 4
    (source,) = asking.root.glob("build/miopen/*/MIOpenConvDirUni.cl")
    source.write_text(opencl("edited"))
    assert asking.work() == (0, 0, 0)

    assert asking.scons("build_dir=elsewhere", "dist_dir=second", "audit=all").status == 0
    for name in ("lib-1.0-gfx1030.kbake", "lib-1.0-kdb/gfx1030.kdb"):
        assert (asking.root / "second" / name).read_bytes() == (asking.root / "dist" / name).read_bytes()


def test_shards_fill_a_cache_from_which_another_tree_makes_the_same_kdb(asking):
    asking.declare(conv(8) + conv(16) + conv(32), solvers=DIRECT).variables |= {"format": "kdb"}
    assert asking.scons("build_dir=alone", "dist_dir=expected").status == 0
    for number in (1, 2):
        assert asking.scons(f"build_dir=shard{number}", "cache=shared", f"shard={number}/2", "compile").status == 0
    assert asking.work("cache=shared") == (0, 0, 3)
    assert (asking.root / KDB).read_bytes() == (asking.root / KDB.replace("dist", "expected")).read_bytes()


def test_targets_name_the_solver_the_config_and_its_origin_and_the_dbs_go_with_the_kdb(asking):
    asking.declare(conv(8) + conv(16), solvers=DIRECT, db="db").variables |= {"format": "kbake,kdb"}
    asking.write(
        "kernels/conv/db/gfx1030_36.db.txt.bz2", bz2.compress(f"\ufeff{TUNED_KEY}={DIRECT[0]}:{TUNED}\r\n".encode())
    )
    asking.write("kernels/conv/db/gfx1030_36.HIP.3_4_0.udb.txt", "x")
    asking.write("kernels/conv/db/gfx90a68.db.txt", "x")
    asking.system.variables |= {"MIOPEN_DEBUG_CONV_DIRECT": "0", "MIOPEN_DEVICE_ARCH": "gfx906"}  # the user's own
    default, _, tuned, _ = names = sorted(asking.names())
    assert default.startswith("conv.gfx1030.cu36.ConvOclDirectFwd-default-8_8_16_16_2_2_8_2_1-MIOpenConvDirUni")
    assert tuned.startswith(f"conv.gfx1030.cu36.ConvOclDirectFwd-tuned-{TUNED.replace(',', '_')}-")

    run = asking.build("install", "DESTDIR=stage", "kdb_dir=/miopen")
    assert (run.report["asked"], sorted(job["target"] for job in run.report["ran"])) == (0, names)
    assert "gfx1030_36.HIP.3_4_0.udb.txt is not used" in run.stderr
    installed = asking.root / "stage/miopen"
    assert sorted(path.name for path in installed.iterdir()) == ["gfx1030.kdb", "gfx1030_36.db.txt"]
    assert (installed / "gfx1030_36.db.txt").read_text() == f"{TUNED_KEY}={DIRECT[0]}:{TUNED}\n"
    manifest = asking.manifest("gfx1030")
    assert manifest["toolchain"]["miopen"]["version"] == "MIOpen 3.4.0"
    assert manifest["solvers"]["conv"]["miopen_configs"][DIRECT[0]]["tuned"] == [TUNED]
    listed = cli("list", asking.archive("gfx1030"), "--json").json
    assert {each["name"]: each["origin"] for each in listed} == {name: name.split("-")[1] for name in names}
    for each in listed:
        solution = kbake.open(asking.archive("gfx1030")).select("conv", problem=each["problem"])
        assert (solution.origin, solution.kernels[0].sha256) == (each["origin"], each["objects"][0]["sha256"])
    assert cli("verify", asking.root / "dist").status == 0
    assert cli("report", asking.root / "dist", "-o", asking.root / "report.html").status == 0

    asking.declare(conv(8) + conv(16), solvers=DIRECT, db="db", package_db=False)
    assert asking.work("install", "DESTDIR=stage", "kdb_dir=/miopen")[:2] == (0, 0)
    assert [path.name for path in (*installed.iterdir(), *asking.root.glob("dist/*-kdb/*"))] == ["gfx1030.kdb"] * 2

    run = asking.declare(conv(8), solvers=DIRECT, db="db").build("format=kdb,deb", "kdb_names=per-cu", "num_cu=40")
    assert "gets no kernel DB; add num_cu=36,40" in run.stderr
    asking.build("-c", "format=kdb", "kdb_names=per-cu", "num_cu=40")
    assert not list(asking.root.glob("dist/*-kdb/*.txt"))
    asking.write("kernels/conv/db/gfx1030_36.db.txt", "junk\n")
    asking.scons().refused("gfx1030_36.db.txt:1: 'junk' is no record")


def test_every_kind_of_convolution_is_asked_about(asking):
    shapes = {
        "-F 1 --spatial_dim 3 --in_d 4 --fil_d 3": "MIOpenIm3d2Col",
        "-F 2 -g 2": "MIOpenCol2Im2d",
        "-F 1 -m trans -u 2 -v 2 -Y 1 -X 1": "MIOpenCol2Im2d",
        "-F 1 -b 1": "Bias-default-MIOpenTensorKernels",
        "-F 4 --in_layout NHWC --fil_layout NHWC --out_layout NHWC": "ConvDirectNaiveConvWrw",
    }
    lines = [conv(8, flags) for flags in shapes] + [
        conv(8, "-F 0").replace("conv", kind) for kind in ("convfp16", "convint8")
    ]
    asking.declare("".join(lines) + "MIOpenDriver bnorm -n 2 -c 8\n")
    names = asking.names("arch=gfx90a:xnack+,gfx11-generic")
    assert all(any(word in name for name in names) for word in shapes.values())
    assert {name.split(".")[1] for name in names} == {"gfx90a-xnack-on"}
    assert sum("ConvDirectNaiveConvFwd" in name for name in names) == 6  # two for each data type


def test_the_implicit_gemm_kernels_build_with_no_header_of_hips_and_todays_clang(asking, hip_runtime):
    problem = "conv -n 32 -c 64 -H 56 -W 56 -k 64 -y 1 -x 1 -F 1\nMIOpenDriver pool -n 2\n"
    asking.declare(problem, solvers=["ConvHipImplicitGemmV4R4Fwd", "GemmFwd1x1_0_1"])
    run = asking.build("arch=gfx90a", "format=kbake,kdb")
    assert run.report["compiled"] == 1
    assert "leaves out 1 line: pool (1, from line 2)" in run.stderr
    summary = asking.manifest()["solvers"]["conv"]
    assert "rocBLAS, called by GemmFwd1x1_0_1," in summary["reason"]
    assert not [source for source in summary["sources"] if "hip_runtime.h" in source["path"]]
    hip_runtime.assert_loads("gfx90a", asking.archive())


def test_a_kernel_that_does_not_compile_names_its_problems_and_its_solver(asking):
    asking.declare(conv(8) + conv(16), solvers=[*DIRECT, "GemmFwdRest"])
    declaration = json.loads((asking.root / "kernels/conv/solver.yaml").read_text())
    declaration["options"] = {"opencl": ["-DMIOpenConvUni=+"]}
    asking.write("kernels/conv/solver.yaml", json.dumps(declaration))
    asking.scons("-k").refused("error:", "-c 16 -H 16", "problems.txt:2", 'add `exclude: ["ConvOclDirectFwd"]`')
    declaration["miopen"]["exclude"] = DIRECT
    asking.write("kernels/conv/solver.yaml", json.dumps(declaration))
    assert asking.work("format=kdb") == (0, 0, 2)
    asking.declare(conv(8), solvers=["ConvOclDirectFwdd"]).scons().refused(
        "solvers[0]", "did you mean 'ConvOclDirectFwd'"
    )


def test_sources_come_from_include_where_the_library_does_not_export_them(asking):
    asking.declare(conv(8), solvers=DIRECT).build("format=kdb")
    (exported,) = asking.root.glob("build/miopen/*")
    shutil.copytree(exported, asking.root / "checkout/src/kernels")
    real = (asking.system.root / LIBRARY[1:]).read_bytes()
    asking.write("hidden/libMIOpen.so.1", without_export(real, b"_ZN6miopen16GetKernelIncListB5cxx11Ev"))
    asking.scons("miopen=hidden").refused("MIOpenConvDirUni.cl.o cannot be built", "add its folder to `include`")
    assert asking.work("miopen=hidden", "source_dirs=checkout", "format=kdb") == (0, 1, 1)


def test_a_library_that_cannot_be_asked_is_one_message_and_other_solvers_are_kept(asking):
    asking.declare(conv(8), solvers=DIRECT).solver("own", "kernels: [{source: own.cl}]", own_cl=opencl("own"))
    assert asking.scons("miopen=/nowhere").refused("solver.yaml:1: miopen", "not at /nowhere").compiled == [
        "own default"
    ]
    asking.write("text.so", "text")
    version = "int miopenGetVersion(long *a, long *b, long *c) {{ *a = {}; *b = 0; *c = 0; return 0; }}"
    for library, cause in (
        ("miopen=text.so", "not a whole 64-bit shared library"),
        (asking.library("other", "int other;"), "it is not MIOpen"),
        (asking.library("old", version.format(2)), "version 2.0.0 is too old"),
        (asking.library("new", version.format(9)), "version 9.0.0 is not understood"),
        (
            asking.library("hip5", "int hipGetDeviceProperties(); void *used = hipGetDeviceProperties;"),
            "HIP that is too old",
        ),
    ):
        assert asking.scons(library).refused(cause).compiled == []
    assert not list(asking.root.glob("dist/*"))


FAULTY = """
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
int miopenSetTensorDescriptor(void *tensor, int type, int count, const int *lengths, const int *strides) {
    if (lengths[1] == 13) abort();
    if (lengths[1] == 17) pause();
    int (*real)(void *, int, int, const int *, const int *) = dlsym(RTLD_NEXT, "miopenSetTensorDescriptor");
    return real(tensor, type, count, lengths, strides);
}
"""


def test_a_crash_or_a_hang_names_its_problem_and_the_rest_is_kept(asking):
    faulty = asking.library("faulty", FAULTY)
    run = asking.declare(conv(13) + conv(8), solvers=DIRECT).scons(faulty, "timeout=0")
    run.refused("no answer for 1 problem", "(kernels/conv/problems.txt:1): it crashes")
    assert run.report["compiled"] == 1
    # The healthy problem has its answer and its kernel by now, so only the faulty one meets the limit.
    asking.declare(conv(8) + conv(17), solvers=DIRECT).scons(faulty, "timeout=2").refused("problems.txt:2): it hangs")
    assert not list(asking.root.glob("dist/*"))
    assert asking.declare(conv(8), solvers=DIRECT).work(faulty) == (0, 0, 0)


def test_when_every_question_fails_there_is_one_message(asking):
    run = asking.declare(conv(13, "-F 0")).scons(asking.library("faulty", FAULTY), "format=kdb,deb")
    run.refused("answers no question", "it crashes")
    assert (run.report["warnings"], len(run.report["errors"])) == ([], 1)


def test_a_stride_of_over_31_bits_is_asked_about(asking):
    asking.declare("conv -n 1 -c 64 -H 6000 -W 6000 -k 64 -y 3 -x 3 -F 1\n" + conv(8))
    assert (run := asking.build("list")).stderr.count("warning") == 0, run.stderr


def test_ctrl_c_stops_the_asking(asking):
    asking.declare("".join(conv(channels) for channels in range(1, 5000)))
    wait = "until [ $(ls build/store | wc -l) -gt 5 ]; do sleep 0.1; done 2> /dev/null"
    script = f"set -m; scons -Q arch=gfx1100 & {wait}; kill -INT $!; wait $!"
    assert asking.run("bash", "-c", script).status == 2
    assert len(list(asking.root.glob("build/store/*/*"))) < 2000


def test_an_answer_does_not_depend_on_the_other_problems(asking):
    wide, odd = conv(8, "-F 4"), conv(8, "-F 4").replace("-W 16", "-W 7")
    apart = [asking.declare(line).names("-j1", f"build_dir=build{n}") for n, line in enumerate((wide, odd))]
    assert set(asking.declare(odd + wide).names("-j1")) == {*apart[0], *apart[1]}
    assert sum("ConvOclBwdWrW53" in name for name in apart[0]) == 4 * 2


def test_both_roundings_of_fp16_are_covered_on_gfx90a(asking):
    asking.declare("convfp16 -n 32 -c 64 -H 56 -W 56 -k 64 -y 1 -x 1 -F 4")
    assert any("ConvHipImplicitGemmWrwV4R4Xdlops-" in name for name in asking.names("arch=gfx90a"))


def test_a_kdb_that_miopen_would_miss_is_not_published(asking):
    asking.declare(conv(8), solvers=DIRECT).build("format=kdb,deb")
    published = {path: path.read_bytes() for path in asking.root.glob("dist/**/*.*[b]") if path.is_file()}
    section = {"problems": "problems.txt", "db": "gfx1030_36.db", "solvers": DIRECT}
    asking.solver("second", json.dumps({"miopen": section}), problems_txt=conv(16))
    perf_db(asking.root / "kernels/second/gfx1030_36.db")  # which tunes the first solver's problem
    asking.scons("format=kdb,deb").refused("gfx1030.kdb is not published", "conv/problems.txt:1): ConvOclDirectFwd")
    assert {path: path.read_bytes() for path in published} == published


def test_check_lists_what_any_kdb_lacks_and_a_declared_key_is_found(asking):
    asking.declare(conv(8), solvers=DIRECT).build("format=kdb")
    asking.write("more.txt", conv(8) + conv(16))
    check = ("check", "--problems", "more.txt", "--num-cu", "36")
    run = asking.kbake(*check, "dist")
    assert run.status == 3
    assert (
        "-c 16 -H 16 -W 16 -k 8 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 -g 1 -F 1 (more.txt:2): ConvOclDirectFwd,"
        in run.stdout
    )
    assert "(more.txt:1): ConvDirectNaiveConvFwd, GemmFwdRest" in run.stdout
    asking.write("any name.bz2", bz2.compress((asking.root / KDB).read_bytes()))
    (arch,) = asking.kbake(*check, "any name.bz2", "--solvers", *DIRECT, "--json").json["archs"]
    miss, repeated = arch["misses"]
    assert (arch["hits"], miss["place"], miss["kernel_args"][0]) == (2, "more.txt:2", " ")

    defines = dict(word[2:].split("=") for word in miss["kernel_args"].split()[:-1])
    kernel = {"source": "own.cl", "defines": defines, "options_outside_key": ["-DVALUE=7"]}
    kernel["kdb_key"] = {"name": miss["kernel_name"], "prefix": " "}
    second = {**kernel, "kdb_key": {"name": miss["kernel_name"], "args": repeated["kernel_args"]}}
    asking.solver("own", json.dumps({"kernels": [kernel, second]}), own_cl=opencl("own", "VALUE")).build("format=kdb")
    run = asking.kbake(*check, KDB, "--solvers", *DIRECT)
    assert (run.status, "finds 4 kernels and compiles none" in run.stdout) == (0, True)

    with closing(sqlite3.connect(asking.root / KDB)) as database, database:
        database.execute("UPDATE kern_db SET kernel_hash = 'wrong' WHERE kernel_args = ?", [miss["kernel_args"]])
    assert "more.txt:2): ConvOclDirectFwd" in asking.kbake(*check, KDB, "--solvers", *DIRECT).stdout


OTHER_MIOPEN = """
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
int miopenGetVersion(long *a, long *b, long *c) { *a = 3, *b = 99, *c = 0; return 0; }
__attribute__((constructor)) static void make_folder_as_rocm_7_does(void) {
    char path[4096];
    snprintf(path, sizeof path, "%s/miopen-lockfiles", getenv("MIOPEN_USER_DB_PATH"));
    mkdir(path, 0777);
}
"""


def test_a_kernel_db_belongs_to_the_miopen_that_was_asked(asking):
    asking.declare(conv(8), solvers=DIRECT).variables |= {"num_cu": "36", "format": "kdb"}
    asking.write("other.c", OTHER_MIOPEN)
    assert (
        asking.run("cc", "-shared", "-fPIC", "other.c", "-Wl,--no-as-needed", "-lMIOpen", "-o", "other.so").status == 0
    )
    asking.build()
    check = ["python3", "-m", "kbake", "check", "dist", "--problems=kernels/conv/problems.txt", "--num-cu=36"]
    asking.run(*check, "--miopen=other.so").refused("is for MIOpen 3.4.0", "is MIOpen 3.99.0")
    assert "ConvOclDirectFwd" in asking.build("list", "miopen=other.so").stdout
    asking.scons("format=kdb,deb", "miopen_package=what; ever").refused("miopen_package=NAME=VERSION")
