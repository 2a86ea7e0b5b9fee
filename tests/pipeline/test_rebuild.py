"""One thing changes, and exactly the jobs that it reaches compile."""

import os
import shutil

import pytest

import needs
from harness import assembly, hip, opencl

BOTH = ["scale 1", "scale 2"]


@pytest.fixture
def built(scale):
    scale.solver("other", "kernels: [{source: other.cl}]", other_cl=opencl("other"))
    assert scale.build().compiled == ["other default", *BOTH]
    return scale


def test_a_second_run_does_nothing(built):
    before = built.archive().stat()
    run = built.build()
    assert (run.report["targets"], run.report["compiled"], run.report["reused"], run.report["failed"]) == (6, 0, 3, [])
    assert run.stdout.splitlines()[-1] == "kbake: 6 targets; 0 compiled, 3 reused; wrote nothing"
    assert built.archive().stat() == before


def test_a_nested_header_reaches_only_its_users_and_undoing_the_edit_compiles_nothing(built):
    first = built.archive().read_bytes()
    built.write("kernels/include/inner.h", "#define BIAS 11\n")
    run = built.build("--debug=explain")
    assert run.compiled == BOTH
    assert run.reasons == {"kernels/include/inner.h changed"}
    assert run.stdout.count("because kernels/include/inner.h changed") == 2
    built.assert_as_clean()
    built.write("kernels/include/inner.h", "#define BIAS 10\n")
    assert built.build().compiled == []
    assert built.archive().read_bytes() == first


def test_a_source_reaches_only_its_solver(built):
    built.write("kernels/other/other.cl", opencl("other", "2"))
    assert built.build().compiled == ["other default"]


def test_one_row_of_a_thousand_compiles_one_kernel(built):
    built.append("kernels/scale/tuning/gfx90a.csv", "".join(f"gfx90a,104,{n},2,\n" for n in range(999)))
    assert built.build().compiled == []
    built.replace("kernels/scale/tuning/gfx90a.csv", ",500,2,", ",500,3,")
    run = built.build()
    assert (run.compiled, run.reasons) == (["scale 3"], {"new row in tuning/gfx90a.csv"})
    built.assert_as_clean()


def test_an_option_reaches_its_jobs(built):
    built.replace("kernels/scale/solver.yaml", "    entry:", "    options: [-O1]\n    entry:")
    run = built.build()
    assert (run.compiled, run.reasons) == (BOTH, {"its command changed in solver.yaml"})


def test_edits_that_the_preprocessor_hides_compile_nothing(built):
    for path, old, new in [
        ("include/inner.h", "#define", "// a comment\n\n/* and\n more */\n#define"),
        ("include/outer.h", "\n", "\n#define UNUSED 1\n"),
        ("scale/scale.hip", "{ *out", "{\n#define MIDWAY 2\n#if FACTOR == 4\n return;\n#endif\n   *out"),
        ("scale/solver.yaml", "      FACTOR:", "      ALSO_UNUSED: 1\n      FACTOR:"),
    ]:
        built.replace(f"kernels/{path}", old, new)
        assert built.build().compiled == [], new
    built.assert_as_clean()
    built.replace("kernels/scale/scale.hip", "FACTOR == 4", "FACTOR == 2")
    assert built.build().compiled == ["scale 2"]


def test_a_new_version_touching_every_file_and_moving_the_checkout_compile_nothing(built, tmp_path):
    assert built.build("version=2.0").report["written"] == ["dist/lib-2.0-gfx90a.kbake"]
    for path in built.root.rglob("*"):
        path.touch()
    assert built.build().report["ran"] == []
    built.root = shutil.move(built.root, tmp_path / "moved here")
    assert built.build().report["ran"] == []


@pytest.mark.parametrize(
    ("value", "option"), [("__builtin_LINE()", "-O2"), ("__LINE__", "-O2"), ("__builtin_COLUMN()", "-O2"), ("1", "-g")]
)
def test_moved_lines_compile_where_the_object_can_see_them(project, value, option):
    project.solver("k", f"kernels: [{{source: k.hip, options: [{option}]}}]", k_hip=hip("k", value)).build()
    project.replace("kernels/k/k.hip", "extern", "\n/* moved */ extern")
    assert project.build().compiled == ["k default"]
    project.assert_as_clean()


@pytest.mark.parametrize("pragma", ["\n#pragma unroll STEPS\n", '_Pragma("unroll STEPS")'])
def test_a_macro_that_only_a_pragma_reads_is_compiled_in(project, pragma):
    body = f"0; {pragma} for (int i = 0; i < 64; ++i) ((volatile int *)out)[i] = i"
    declaration = (
        "params: {n: [2, 8]}\ndefault: {n: 2}\nkernels: [{source: k.hip, options: [-O3], defines: {N: '${n}'}}]"
    )
    project.solver("k", declaration, k_hip=hip("k", body, "#define STEPS N"))
    assert project.build("configs=all").compiled == ["k 2", "k 8"]
    assert project.manifest()["solvers"]["k"]["objects"] == 2
    project.append("kernels/k/k.hip", "// a comment\n#define UNUSED\n")
    assert project.build("configs=all").compiled == []


def test_a_line_of_a_raw_string_is_no_definition(project):
    source = hip("k", "text[*out]", '__attribute__((constant)) char text[] = R"(\n#define A 1\n)";')
    project.solver("k", "kernels: [{source: k.hip}]", k_hip=source).build()
    project.replace("kernels/k/k.hip", "A 1", "A 2")
    assert project.build().compiled == ["k default"]


@pytest.mark.parametrize("shadow", ["scale/outer.h", "first/outer.h"])
def test_a_new_header_that_shadows_an_old_one_is_seen_and_so_is_its_deletion(scale, shadow):
    scale.replace("kernels/scale/solver.yaml", "[../include]", "[../first, ../include]")
    scale.build()
    path = scale.write(f"kernels/{shadow}", "#define BIAS 50\n")
    run = scale.build()
    assert (run.compiled, run.reasons) == (BOTH, {f"kernels/{shadow} appeared"})
    path.unlink()
    assert scale.build().reasons == {f"kernels/{shadow} was deleted"}
    scale.assert_as_clean()


@pytest.mark.parametrize("test", ['__has_include("maybe.h")', "__has_include(<maybe.h>)", "__has_include(NAME)"])
def test_has_include_is_asked_again(scale, test):
    scale.write(
        "kernels/include/inner.h",
        f'#define NAME "maybe.h"\n#if {test}\n#define BIAS 1\n#else\n#define BIAS 2\n#endif\n',
    )
    scale.build()
    assert scale.build().report["written"] == []
    scale.write("kernels/include/maybe.h", "")
    assert scale.build().compiled == BOTH


def test_a_deleted_header_fails_its_users(built):
    (built.root / "kernels/include/inner.h").unlink()
    assert len(built.scons("-k").refused("'inner.h' file not found").report["failed"]) == 2


def test_headers_with_awkward_names_are_tracked(project):
    name = "a b/c#$d é.h"
    project.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k", "V", f'#include "{name}"'))
    for value in "12":
        project.write(f"kernels/k/{name}", f"#define V {value}\n")
        assert project.build().compiled == ["k default"]


def test_assembly_include_and_incbin_are_followed(project):
    project.solver(
        "k",
        "kernels: [{source: k.s, include: [more]}]",
        k_s=assembly("k", '.include "outer.inc"'),
        more__outer_inc='.include "inner.inc"\n',
        more__inner_inc='s_nop 1\n.incbin "data.bin"\n',
        more__data_bin=b"\0\0\x80\xbf",
    ).build()
    for name, content in [
        ("more/data.bin", b"\2\0\x80\xbf"),
        ("more/inner.inc", "s_nop 2\n"),
        ("inner.inc", "s_nop 3\n"),
    ]:
        project.write(f"kernels/k/{name}", content)
        assert project.build().compiled == ["k default"]
    assert project.build().compiled == []
    project.assert_as_clean()


def test_an_include_that_a_macro_names_is_never_taken_on_trust(project):
    body = '.macro take name\n.include "\\name"\n.endm\ntake part.inc'
    project.solver("k", "kernels: [{source: k.s}]", k_s=assembly("k", body), part_inc="s_nop 1\n").build()
    project.write("kernels/k/part.inc", "s_nop 2\n")
    assert project.build().compiled == ["k default"]
    project.assert_as_clean()


def test_files_behind_inline_assembly_and_response_files_are_followed(project):
    project.solver(
        "k",
        "kernels: [{source: k.hip}, {source: k.hip, options: ['@flags.txt']}]",
        k_hip=hip("k", '1; asm volatile(".include \\"part.inc\\"")'),
        part_inc="s_nop 1\n",
        flags_txt="-O1",
    ).build()
    project.write("kernels/k/part.inc", "s_nop 2\n")
    assert len(project.build().compiled) == 2
    project.write("kernels/k/flags.txt", "-O0")
    assert len(project.build().compiled) == 1


def test_an_edit_that_keeps_size_and_mtime_is_seen(built):
    path = built.root / "kernels/include/inner.h"
    before = path.stat()
    for bias in ("12", "13"):
        path.write_text(f"#define BIAS {bias}\n")
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert built.build().compiled == BOTH


def test_a_changed_compiler_or_linker_compiles_again(scale):
    scale.variables["clang"] = scale.script("tools/clang", f'exec {needs.zig()} clang "$@"')
    scale.script("tools/ld.lld", f'exec {needs.zig()} ld.lld "$@"')
    scale.build()
    for program, reason in (("ld.lld", "the linker changed"), ("clang", "the compiler changed")):
        scale.append(f"tools/{program}", "# another build of it\n")
        run = scale.build()
        assert (run.compiled, run.reasons) == (BOTH, {reason})


def test_changed_device_libraries_reach_all_but_assembly(scale):
    libraries = shutil.copytree(needs.device_libs(), scale.root / "bitcode")
    scale.solver("k", "kernels: [{source: k.s}]", k_s=assembly("k")).build("device_libs=bitcode")
    (libraries / "oclc_unsafe_math_off.bc").write_bytes((libraries / "oclc_unsafe_math_on.bc").read_bytes())
    run = scale.build("device_libs=bitcode")
    assert (run.compiled, run.reasons) == (BOTH, {"the device libraries changed"})


def test_only_listed_variables_reach_the_compiler_and_those_that_matter_are_in_the_key(scale, tmp_path):
    scale.wrap_compiler(f"env > {tmp_path}/seen")
    host = {"TMPDIR": tmp_path, "NIX_CFLAGS": "a", "MINE": "1", "CXXFLAGS": "-fcf-protection", "CPATH": "/x"}
    scale.build("pass_env=MINE", "-j1", env=host)
    seen = dict(line.split("=", 1) for line in (tmp_path / "seen").read_text().splitlines())
    assert {name for name in (*host, "PATH") if name in seen} == {"PATH", "TMPDIR", "NIX_CFLAGS", "MINE"}
    host |= {"TMPDIR": None, "CXXFLAGS": "-O0", "PATH": os.environ["PATH"] + ":/nowhere"}
    assert scale.build("pass_env=MINE", env=host).report["ran"] == []
    for name in ("MINE", "NIX_CFLAGS"):
        host[name] = "2"
        run = scale.build("pass_env=MINE", env=host)
        assert (run.compiled, run.reasons) == (BOTH, {f"the environment variable {name} changed"})


def test_the_time_of_day_cannot_enter_an_object(project):
    project.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k", "__TIME__[7]")).scons().refused("date or time")


def tree(root):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in root.rglob("*")}


def test_dry_runs_tell_the_truth_and_write_nothing(scale):
    def preview():
        before = tree(scale.root)
        lines, status = scale.build("-n").stdout.splitlines(), scale.scons("-q").status
        assert tree(scale.root) == before
        return [line.split()[1] for line in lines if line.startswith("would")], status

    assert preview() == (["compile", "compile", "write"], 1)
    scale.build()
    assert preview() == ([], 0)
    scale.append("kernels/include/inner.h", "// only the source's hash in the manifest changes\n")
    assert preview() == (["write"], 1)
    assert scale.scons("-q", "compile").status == 0
    scale.build()
    scale.append("kernels/scale/tuning/gfx90a.csv", "gfx942,,1,3,\n")
    assert preview() == ([], 0)
    scale.append("kernels/scale/tuning/gfx90a.csv", "gfx90a,,1,3,\n")
    assert preview() == (["compile", "write"], 1)
    assert scale.scons("-q", "compile").status == 1
