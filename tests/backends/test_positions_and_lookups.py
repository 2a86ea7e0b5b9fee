"""Every way in which a position, or a file that is found or not found, reaches an object."""

import shutil

import pytest

import needs
from harness import assembly, hip, opencl

FUNC = """
template <class T> struct W { __attribute__((device)) operator T *() { n = NAME; return 0; } const char *n; };
template <class T> __attribute__((device)) const char *f(T) { W<T> w; T *p = w; return w.n; }
"""
STRINGIFY = "#define S_(x) #x\n#define STR(x) S_(x)\n"


def declare(project, source, text, more=""):
    project.solver("k", f"kernels: [{{source: {source}, {more}}}]").write(f"kernels/k/{source}", text.encode())
    return project


def code(project):
    return project.open().select("k").kernels[0].code


def assert_changes(project, edit):
    """The edit changes the object, and the next build has the object of the job's own commands."""
    project.build()
    before = code(project)
    edit()
    assert project.build("audit=all").compiled == ["k default"]
    assert code(project) != before


@pytest.mark.parametrize(
    ("source", "text", "options"),
    [
        ("k.hip", hip("k"), "[--debug]"),
        ("k.hip", hip("k"), "[-Xclang, -debug-info-kind=limited]"),
        ("k.hip", hip("k"), "[-Xarch_device, -gline-tables-only]"),
        ("k.hip", hip("k", "f([] {})[out[1]]", FUNC.replace("NAME", "__func__")), "[]"),
        ("k.hip", hip("k", "f([] {})[out[1]]", FUNC.replace("NAME", "__FUNCTION__")), "[]"),
        ("k.cl", "kernel void k(global struct { int a; } *x) { x->a = 1; }", "[-w]"),
        (
            "k.cl",
            "typedef global struct { int a; } *P;\nkernel void k(__typeof__((P)0) x) { }",
            "[-cl-kernel-arg-info]",
        ),
        ("k.cl", "kernel void k(global union __attribute__((packed)) { int a; } *x) { x->a = 1; }", "[-w]"),
    ],
)
def test_a_blank_line_compiles_where_a_position_can_reach_the_object(project, source, text, options):
    declare(project, source, text, f"options: {options}").build()
    project.write(f"kernels/k/{source}", f"\n\n{text}".encode())
    assert project.build("audit=all").compiled == ["k default"]


def test_a_named_or_unused_struct_lets_a_comment_pass(project):
    top = "typedef struct { struct { int b; }; int a; } Named;\nenum { ONE = '}' };"
    declare(project, "k.cl", opencl("k", "ONE", top)).build()
    project.replace("kernels/k/k.cl", "typedef", "// a comment\ntypedef")
    assert project.build().compiled == []


def test_under_werror_a_new_layout_fails_as_a_clean_build_would(project):
    declare(project, "k.hip", hip("k", "0;\n  if (out[1])\n    out[2] = 1;\n  out[3] = 1"), "options: [-Wall, -Werror]")
    project.build()
    project.replace("kernels/k/k.hip", "  out[3]", "    out[3]")
    project.scons().refused("misleading indentation")


@pytest.mark.parametrize(
    ("test", "more"),
    [
        ("#define HAS(h) __has_include(<h>)\n#if HAS(opt.h)", ""),
        ("#define HAS(h) __has_include(#h)\n#if HAS(opt.h)", ""),
        ("#define HAS __has_include\n#if HAS(<opt.h>)", ""),
        ("#define name opt\n#define HAS __has_include(<name.h>)\n#if HAS", ""),
        ("#define HAS __has_include(<name.h>)\n#if HAS", "defines: {name: opt}"),
        ("#define GLUE(a, b) a##b\n#if GLUE(__has_, include)(<opt.h>)", ""),
        ("#if __has_\\\ninclude /* a */ (<opt.h>)", ""),
        ("#if __has_embed(<opt.h>)", "options: [--embed-dir=inc]"),
    ],
)
def test_a_test_for_a_file_is_asked_again_however_it_is_spelt(project, test, more):
    declare(
        project, "k.hip", hip("k", "N", f"{test}\n#define N 2\n#else\n#define N 1\n#endif"), f"include: [inc], {more}"
    )
    assert_changes(project, lambda: project.write("kernels/k/inc/opt.h", "\n\n"))


@pytest.mark.parametrize(
    ("top", "more", "shadow"),
    [
        ("#include <v.h>", "options: [-iquote, quoted, -Ifirst, -isystem, last]", "first/v.h"),
        ('#include "v.h"', "options: [-iquote, quoted, -idirafter, last]", "quoted/v.h"),
        ("", "options: [-include, v.h, -Ilast]", "v.h"),
        ("", "options: [-imacros, v.h, -Ilast]", "v.h"),
        ('#include "sub/outer.h"', "include: [last]", "sub/v.h"),
        ('#include "sub/computed.h"', "include: [last]", "sub/v.h"),
        ("#include <next.h>", "include: [sub, first, last]", "first/v.h"),
        ("#include <v.h>", "options: ['@flags']", "first/v.h"),
        ("#include <v.h>", "options: [-iprefix, ./, -iwithprefixbefore, first, -isystem, last]", "first/v.h"),
        ('#include "../last/v.h"', "include: [x/y, last]", "x/last/v.h"),
    ],
)
def test_a_new_header_in_an_earlier_place_is_seen(project, top, more, shadow):
    files = {
        "last/v.h": "#define V 1\n",
        "sub/outer.h": '#include "v.h"\n',
        "sub/computed.h": f"{STRINGIFY}#include STR(v.h)\n",
        "sub/next.h": "#include_next <v.h>\n",
        "flags": "@more -Ilast",
        "more": "-Ifirst",
        "x/y/keep": "",
    }
    for name, text in files.items():
        project.write(f"kernels/k/{name}", text)
    declare(project, "k.hip", hip("k", "V", top), more)
    assert_changes(project, lambda: project.write(f"kernels/k/{shadow}", "#define V 2\n"))
    assert project.build().report["ran"] == []


@pytest.mark.parametrize("directive", ["#embed <d.bin>", '#define NAME "d.bin"\n#embed NAME'])
def test_embedded_files_are_followed(project, directive):
    top = f"__attribute__((device)) const char d[] = {{\n{directive}\n}};"
    declare(project, "k.hip", hip("k", "d[out[1]]", top), "options: [-w, --embed-dir=e1, --embed-dir=e2]")
    project.write("kernels/k/e2/d.bin", "abc")
    assert_changes(project, lambda: project.write("kernels/k/e1/d.bin", "xyz"))
    assert_changes(project, lambda: project.write("kernels/k/e1/d.bin", "xyzw"))


def test_a_link_to_a_header_and_a_copy_of_it_are_told_apart(project):
    header = "#pragma once\n#ifdef N\n#undef N\n#define N 2\n#else\n#define N 1\n#endif\n"
    declare(project, "k.hip", hip("k", "N", '#include "a.h"\n#include "b.h"')).write("kernels/k/a.h", header)
    project.link("kernels/k/b.h", "a.h")

    def copy():
        (project.root / "kernels/k/b.h").unlink()
        project.write("kernels/k/b.h", header)

    assert_changes(project, copy)


@pytest.mark.parametrize(
    ("text", "more"),
    [
        (r'".include \"tile_" STR(T) ".inc\""', "include: [inc]"),
        (r'".include \"" F "\""', "options: [-Iinc]"),
        (r'".inc" "lude \"tile_1.inc\""', "options: [-isystem, inc]"),
        (r'"\x2eINCLUDE\t\042tile_1.inc\042"', "include: [inc]"),
        ('R"(.include "tile_1.inc")"', "include: [inc]"),
        (r'".include \"tile_%0.inc\"" :: "n"(T)', "include: [inc]"),
        (r'".macro m f\n.include \"\\f\"\n.endm\nm tile_1.inc"', "include: [inc]"),
    ],
)
def test_inline_assembly_is_followed_however_it_names_a_file(project, text, more):
    top = f'{STRINGIFY}#define T 1\n#define F "tile_1.inc"'
    declare(project, "k.hip", hip("k", f"1; asm volatile({text})", top), more)
    project.write("kernels/k/inc/tile_1.inc", "s_nop 1\n")
    assert_changes(project, lambda: project.write("kernels/k/inc/tile_1.inc", "s_nop 2\n"))
    assert_changes(project, lambda: project.write("kernels/k/tile_1.inc", "s_nop 3\n"))


@pytest.mark.parametrize(
    ("body", "more"),
    [
        ('.include /* a */ "part.inc"', "options: ['-Wa,-I,inc']"),
        ('s_nop 0 ; a "quote\n.Include "part.inc"', "options: [-Xassembler, -Iinc]"),
        ('.include "part.inc"', "options: ['@flags']"),
        ('.include "p\\141rt.inc"', "include: [inc]"),
        ('.macro do what\n\\what "part.inc"\n.endm\ndo .include', "include: [inc]"),
        ('.macro do what\n.inc\\what "part.inc"\n.endm\ndo lude', "include: [inc]"),
        ('.irp name, part\n.include "\\name\\().inc"\n.endr', "include: [inc]"),
        ('#include "part.inc"', "include: [inc], options: [-x, assembler-with-cpp]"),
    ],
)
def test_the_assembler_is_followed_however_it_names_a_file(project, body, more):
    declare(project, "k.s", assembly("k", body), more).write("kernels/k/inc/part.inc", "s_nop 1\n")
    project.write("kernels/k/flags", "-Iinc")
    assert_changes(project, lambda: project.write("kernels/k/inc/part.inc", "s_nop 2\n"))


def test_a_directive_in_a_comment_costs_nothing(project):
    declare(project, "k.s", assembly("k", "// use .include with care\n; .incbin too\ns_nop 1")).build()
    assert project.build().report["ran"] == []


def test_a_file_that_only_the_driver_finds_is_followed(project):
    libraries = shutil.copytree(needs.device_libs(), project.root / "kernels/k/lib")
    project.variables |= {"clang": needs.debian_clang(), "device_libs": needs.device_libs()}
    declare(project, "k.cl", opencl("k"), "options: [--rocm-device-lib-path=lib]").build()
    (libraries / "ocml.bc").write_bytes((libraries / "ockl.bc").read_bytes())
    run = project.build()
    assert (run.compiled, run.reasons) == (["k default"], {"kernels/k/lib/ocml.bc changed"})


@pytest.mark.parametrize("options", ["[-w]", "[-Wno-everything]"])
def test_where_an_option_silences_the_error_the_time_is_fixed(project, options):
    declare(project, "k.hip", hip("k", "(__TIME__ __DATE__ __TIMESTAMP__)[out[1]]"), f"options: {options}").build()
    assert b"00:00:00Jan  1 1970Thu Jan  1 00:00:00 1970" in code(project)


def test_what_a_job_remembers_grows_with_its_headers_and_not_with_headers_times_folders(project):
    def state_bytes(folders):
        names = [f"d{folder}/h{folder}_{header}.h" for folder in range(folders) for header in range(5)]
        for number, name in enumerate(names):
            project.write(f"kernels/k/inc/{name}", f'#pragma once\n#include "../{names[number // 2]}"\n' * bool(number))
        searched = ["inc", *(f"more{folder}" for folder in range(folders))]
        declare(
            project, "k.hip", hip("k", "1", "".join(f"#include <{name}>\n" for name in names)), f"include: {searched}"
        )
        project.build()
        return sum(path.stat().st_size for path in project.root.glob("build/state/lib/gfx90a/*"))

    assert state_bytes(20) * 6 > state_bytes(80)


@pytest.mark.parametrize("by", ["wrapper", "variable"])
def test_debug_information_that_is_asked_for_behind_kbakes_back_follows_the_layout(project, by):
    clang, env = needs.debian_clang(), {"CCC_OVERRIDE_OPTIONS": "#+-g"}
    if by == "wrapper":
        project.variables["clang"] = project.script("tools/clang", f'exec {clang} -g "$@"')
    else:
        project.variables |= {"clang": clang, "pass_env": "CCC_OVERRIDE_OPTIONS"}
    declare(project, "k.hip", hip("k")).build(env=env)
    assert declare(project, "k.hip", hip("k", top="\n\n")).build("audit=all", env=env).report["compiled"] == 1


def test_an_embedded_file_is_listed_alike_whichever_jobs_ran_together(project):
    text = hip("k", "data[V]", 'static constexpr unsigned char data[] = {\n#embed "data.bin"\n};')
    solver = "params: {v: [1, 2]}\ndefault: {v: 1}\nkernels: [{source: k.hip, defines: {V: '${v}'}}]"
    project.solver("k", solver, k_hip=text, data_bin="abcd").build()
    project.build("configs=all", "-j1")
    project.assert_as_clean("configs=all", "-j1")


def test_strings_that_look_like_a_comment_do_not_hide_an_incbin(project):
    top = 'constexpr auto pattern = "a/*.co";\nasm(".incbin \\"data.bin\\"");\nasm("/* 1.0 */");'
    declare(project, "k.hip", hip("k", top=top)).write("kernels/k/data.bin", "abcd")
    project.build()
    project.write("kernels/k/data.bin", "wxyz")
    assert project.build().report["compiled"] == 1


def test_opencls_feature_macros_choose_the_built_in_functions(project):
    project.variables["clang"] = needs.debian_clang()
    enable = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"
    kernel = "kernel void k(global half *in, global int *out) { *out = sizeof(sqrt(*in)); }\n"
    declare(project, "k.cl", enable + kernel).build()
    declare(project, "k.cl", f"{enable}#undef cl_khr_fp16\n#undef cl_khr_fp64\n{kernel}")
    assert project.build("audit=all").report["compiled"] == 1
