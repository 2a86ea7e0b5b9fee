"""Precompiled headers are made unasked, and never change an object."""

import shutil
from contextlib import closing

import pytest

import needs
from kbake.archive.reader import Archive
from kbake.backends.clang.source_start import read_text, starts_of, without_start

SOLVER = """
params: {{n: {values}}}
default: {{n: 1}}
kernels: [{{source: k.hip, {more}}}]
"""
RUNTIME = "#include <hip/hip_runtime.h>\n"
KERNEL = 'extern "C" __global__ void k(float *x) {{ x[threadIdx.x] = sinf(*x) + {}; }}\n'


class Watched:
    """A project with ROCm's headers, whose compiles are logged."""

    def __init__(self, project):
        self.project, self.log = project, project.root / "log"
        clang = project.script("tools/clang", f'echo "$*" >> {self.log}\nexec {needs.debian_clang()} "$@"')
        project.variables |= {"clang": clang, "rocm": needs.unstable_root() / "usr", "configs": "all"}

    def declare(self, count, more, **files):
        self.project.solver("k", SOLVER.format(values=list(range(1, count + 1)), more=more), **files)

    def build(self, *arguments):
        """How many headers were precompiled, and how many compiles loaded one. The audit proves the objects."""
        self.log.write_text("")
        self.run = self.project.build("-j1", *arguments)
        lines = self.log.read_text().splitlines()
        self.compiles = [line for line in lines if "kernel.o" in line]
        return sum("-emit-pch" in line for line in lines), sum("-include-pch" in line for line in self.compiles)

    def objects(self):
        with closing(Archive(str(self.project.archive()))) as archive:
            return [code for _, code in archive.objects()]


@pytest.fixture
def watched(project):
    return Watched(project)


def test_headers_are_parsed_once_and_an_edit_to_one_is_seen(watched):
    source = '// first\n#include "bias.h"\n' + KERNEL.format("N + bias() + __LINE__")
    header = f"#pragma once\n{RUNTIME}inline __device__ int bias() {{ return 10; }}\n"
    watched.declare(3, "defines: {N: '${n}'}", k_hip=source, bias_h=header)
    assert watched.build() == (1, 1)
    assert "-remap-file" in watched.log.read_text()
    watched.project.replace("kernels/k/bias.h", "10", "20")
    assert watched.build("audit=all") == (1, 1)
    assert len(watched.run.compiled) == 3
    watched.project.append("kernels/k/bias.h", "// a comment\n")
    assert watched.build() == (0, 0)
    assert watched.run.compiled == []
    assert not list(watched.project.root.glob("build/**/*.pch"))


def test_a_first_build_of_many_configs_precompiles_early_and_an_edit_to_one_does_not(watched):
    watched.declare(10, "defines: {N: '${n}'}", k_hip=RUNTIME + KERNEL.format("N"))
    assert watched.build() == (1, 9)
    watched.project.append("kernels/k/k.hip", "#if N == 1\n__device__ int more;\n#endif\n")
    assert watched.build() == (0, 0)
    assert watched.run.compiled == ["k 1"]


AFTER_THE_PRELUDE = {
    "nothing special": ("", "N + LATE + __LINE__", 3),
    "a header that is read once": ('#if N > 4\n#include "first.h"\n#endif\n', "N", 1),
    "a counter": (
        "#if N > 4\n#define LATE_COUNT __COUNTER__\n#else\n#define LATE_COUNT 0\n#endif\n",
        "LATE_COUNT + N",
        1,
    ),
    "a name that is not ASCII": ("#if N > 4\nconstexpr int late = π;\n#endif\n", "N", 3),
    "a header for some configs": ('#if N > 4\n#include "late.h"\n#endif\n', "N + LATE", 3),
}


@pytest.mark.parametrize("case", AFTER_THE_PRELUDE)
def test_a_scan_that_skips_the_prelude_gives_the_key_of_a_full_one(watched, case):
    middle, value, skipping = AFTER_THE_PRELUDE[case]
    source = f'#include "first.h"\nusing number = int;\n{middle}' + KERNEL.format(value)
    files = {
        "first_h": f"#pragma once\n{RUNTIME}#define LATE 1\n#define π 3\n",
        "late_h": "#undef LATE\n#define LATE 2\n",
    }
    watched.declare(6, "defines: {N: '${n}'}", k_hip=source, **files)
    watched.build()
    scans = [line for line in watched.log.read_text().splitlines() if "kbake.d" in line]
    assert sum("-imacros" not in line for line in scans) == 6 - skipping
    # In the opposite order, the last three jobs are the ones that are scanned in full.
    watched.project.replace("kernels/k/solver.yaml", "1, 2, 3, 4, 5, 6", "6, 5, 4, 3, 2, 1")
    watched.project.replace("kernels/k/solver.yaml", "{n: 1}", "{n: 6}")
    shutil.rmtree(watched.project.root / "build/state")
    watched.build()
    assert (len(watched.run.report["ran"]), watched.run.compiled) == (6, [])


def test_a_forced_header_is_not_read_again_after_the_prelude(watched):
    source = (
        f'{RUNTIME}#include "own.h"\nusing number = int;\n#if N < 6\n#undef W\n#define W N\n#endif\n'
        + KERNEL.format("W")
    )
    files = {"forced_h": "#define W 5\n", "own_h": "#undef W\n#define W 64\n"}
    watched.declare(6, "defines: {N: '${n}'}, options: [-include, forced.h]", k_hip=source, **files)
    watched.build()
    assert len(set(watched.objects())) == 6


def test_an_error_that_a_precompiled_header_would_lose_fails_a_build_of_many_configs(watched):
    header = "int on_host(int);\ninline __host__ __device__ int f(int x) { return x ? 1 : on_host(x); }\n"
    watched.declare(
        10, "defines: {N: '${n}'}", k_hip='#include "f.h"\n' + KERNEL.format("N + f(1)"), f_h=RUNTIME + header
    )
    watched.project.scons("-j2").refused("reference to __host__ function 'on_host'")


def test_a_define_that_a_header_tests_under_a_pasted_name_is_kept_out(watched):
    header = "#define JOIN(a, b) a##b\n#if JOIN(CO, UNT) > 1\n#define LARGE\n#endif\n"
    body = "#ifdef LARGE\n#define VALUE 100 + COUNT\n#else\n#define VALUE COUNT\n#endif\n" + KERNEL.format("VALUE")
    watched.declare(3, "options: ['-DCOUNT=${n}']", k_hip=f'#include "large.h"\n{RUNTIME}{body}', large_h=header)
    assert watched.build("audit=all") == (1, 1)
    assert "-remap-file" not in watched.log.read_text()


def test_a_define_that_hips_headers_test_is_precompiled_with_them(watched):
    check = "static_assert(!__is_constructible(float, __half));\n"
    source = f"{RUNTIME}#include <hip/hip_fp16.h>\n{check}" + KERNEL.format("N")
    watched.declare(6, "defines: {N: '${n}', __HIP_NO_HALF_CONVERSIONS__: 1}", k_hip=source)
    made, used = watched.build()
    assert made == 1 and used >= 1 and "-fpch-instantiate-templates" in watched.log.read_text()
    # A compile that fails with a precompiled header is run again without, so count those too.
    assert len(watched.compiles) == 6


def test_a_header_whose_kernels_would_change_places_is_not_precompiled(watched):
    header = "namespace a { __global__ void one(int *x) { *x = 1; } }\n__global__ void two(int *x) { *x = 2; }\n"
    source = '#include "k.h"\n__global__ void k(int *x) { *x = N; }\n'
    watched.declare(3, "defines: {N: '${n}'}", k_hip=source, k_h=RUNTIME + header)
    assert watched.build() == (1, 0)


def test_a_variable_that_a_headers_host_code_uses_is_not_taken_for_a_constant(watched):
    header = "static __device__ int scale = 3;\ninline void *address() { return &scale; }\n"
    source = '#include "k.h"\n__attribute__((global)) void k(int *x) { *x = scale + N; }\n'
    watched.declare(3, "defines: {N: '${n}'}", k_hip=source, k_h=header)
    watched.build()
    assert [b"_ZL5scale" in code for code in watched.objects()] == [True] * 3


def test_the_tables_of_a_library_among_rocms_headers_keep_their_order(watched):
    library = """\
        constexpr int first[] = {1, 7, 3, 9}, second[] = {4, 4, 8, 2, 11};
        template <class T> __device__ T one(T x) { return first[x]; }
        __device__ inline int two(int x) { return second[x]; }
        __device__ inline int user(int x) { return one(x); }
        """
    project = watched.project
    project.link("../rocm/include/hip", project.variables["rocm"] / "include/hip")
    project.variables["rocm"] = project.write("../rocm/include/tables.h", library).resolve().parent.parent
    project.variables["device_libs"] = "none"
    source = "#include <tables.h>\n__attribute__((global)) void k(int *x) { *x = one(*x) + N; x[1] = two(x[1]); }\n"
    watched.declare(3, "defines: {N: '${n}'}", k_hip=source)
    assert watched.build("audit=all") == (1, 1)


@pytest.mark.parametrize(
    ("text", "is_fit"),
    [
        (b"#pragma once\n#  pragma  unroll 4\n// #pragma pack(1)\n", True),
        (b"#pragma GCC visibility push(default)\n", False),
        (b'#pragma push_macro("A")\n', False),
        (b"#define A _Pra\\\ngma(B)\n", False),
        (b"#if __COUNTER__\n#endif\n", False),
    ],
)
def test_what_a_precompiled_header_would_not_keep_is_noticed(text, is_fit):
    assert read_text(text).can_be_precompiled == is_fit


def test_an_instantiated_template_keeps_its_file_name_and_lines(watched):
    source = f"{RUNTIME}#include <cassert>\ntemplate <int N> __global__ void k(int *x) {{ assert(*x > N); }}\n"
    watched.declare(3, "entry: 'k<${n}>'", k_hip=source)
    assert watched.build("audit=all") == (1, 1)
    assert len(watched.compiles) == 3 + 3


@pytest.mark.parametrize(
    ("source", "last"),
    [
        (b"\xef\xbb\xbf/* a\n#include <no> */\r\n#include <a> // b\r\nint x;\n#include <c>\n", b"#include <a>\n"),
        (b"#if A\n#include <a>\n#endif\n#define B\n", b"#if A\n#include <a>\n#endif\n"),
        (b"#include <a>\n// b \\\n#include <c>\n#pragma pack(1)\n#include <d>\n", b"#include <a>\n"),
        (b"#ifndef GUARD\n#include <a>\nint x;\n#endif\n", b""),
        (b"#include <a//b>\n", b""),
    ],
)
def test_a_sources_start_holds_whole_directives_only(source, last):
    start = starts_of(source)[-1]
    assert start.directives == last
    rest = without_start(source, start)
    assert (len(rest), rest.count(b"\n")) == (len(source), source.count(b"\n"))
    assert rest.strip() == source[start.size :].strip()
