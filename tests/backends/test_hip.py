"""HIP as people write it: with ROCm's headers, optimised, and with templates as entry points."""

import pytest

import needs
from harness import cli, hip, opencl
from kbake.backends.elf import read_object
from kbake.model.symbols import kernel_name

GLOBAL = "#define __global__ __attribute__((global))\n"
TEMPLATE = """
namespace lib {
enum class Order { rows, columns };
using word = unsigned int;
template <typename T, unsigned N, bool B = true, Order O = Order::rows> __global__ void fill(T *x) { *x = N + B; }
}
"""
INSTANCES = """
template __global__ void lib::fill<lib::word, 4>(lib::word *);
template __global__ void lib::fill<_Float16, 8, false, lib::Order::columns>(_Float16 *);
__global__ void plain(int *x) { *x = 1; }
__global__ void twice(int *x) { *x = 2; }
__global__ void twice(float *x) { *x = 3; }
"""
FILL_WORD = "_ZN3lib4fillIjLj4ELb1ELNS_5OrderE0EEEvPT_"
FILL_HALF = "_ZN3lib4fillIDF16_Lj8ELb0ELNS_5OrderE1EEEvPT_"


def codes(project, arch="gfx90a"):
    return [kernel.code for kernel in project.open().select("k", arch=arch).kernels]


def with_entries(project, source, *entries):
    kernels = "".join(f"- {{source: k.hip, entry: '{entry}'}}\n" for entry in entries)
    return project.solver("k", f"kernels:\n{kernels}", k_hip=GLOBAL + source)


@pytest.mark.parametrize(("name", "source", "none"), [("k_hip", hip, "-O0"), ("k_cl", opencl, "-cl-opt-disable")])
def test_the_default_is_o3_and_an_option_overrides_it(project, name, source, none):
    kernels = [f"{{source: {name.replace('_', '.')}, options: [{option}]}}" for option in ("", "-O3", none)]
    project.solver("k", f"kernels: [{', '.join(kernels)}]", **{name: source("k", "out[1] * 5")}).build()
    default, optimised, unoptimised = codes(project)
    assert default == optimised != unoptimised


def test_an_entry_is_found_however_it_is_written(project):
    needs.cxx_library()
    spellings = {
        "lib::fill<unsigned int, 4, 1, 0>": FILL_WORD,
        "lib::fill<lib::word, 2 + 2>": FILL_WORD,
        "lib::fill<_Float16,8,false,lib::Order::columns>": FILL_HALF,
        FILL_HALF: FILL_HALF,
        "plain": "_Z5plainPi",
        "twice(float *)": "_Z5twicePf",
    }
    assert with_entries(project, TEMPLATE + INSTANCES, *spellings).build().report["compiled"] == 1
    assert [kernel.entry for kernel in project.open().select("k").kernels] == list(spellings.values())
    assert cli("verify", project.archive()).status == 0
    assert "lib::fill<_Float16, 8u, false, (lib::Order)1>" in cli("select", project.archive(), "k").stdout

    project.append("kernels/k/solver.yaml", "description: planned again\n")
    assert project.build().report["ran"] == []
    assert with_entries(project, TEMPLATE + INSTANCES, "twice(int*)").build().compiled == []
    assert project.open().select("k").kernels[0].entry == "_Z5twicePi"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("lib::fil<unsigned, 4>", "the nearest are\n  lib::fill<unsigned int, 4u, true, (lib::Order)0>"),
        ("lib::fill<float, 4>", "add to the source: template __global__ void lib::fill<float, 4>("),
        ("twice", "2 entry points are named 'twice'; write one of\n  twice(float*)\n  twice(int*)"),
    ],
)
def test_a_wrong_entry_lists_the_near_ones(project, entry, words):
    needs.cxx_library()
    run = with_entries(project, TEMPLATE + INSTANCES, entry).scons().refused()
    assert words in run.report["failed"][0]["message"]


def test_a_template_that_the_source_leaves_alone_is_instantiated(project):
    with_entries(project, TEMPLATE, "lib::fill<lib::word, 4>", "lib::fill<_Float16, 8, 0, lib::Order::columns>")
    project.build("audit=all", "format=kbake,kdb,kpack")
    (kdb,) = project.root.glob("dist/**/*.kdb")
    assert "'lib::fill<lib::word, 4> -mcpu=gfx90a'" in cli("list", kdb).stdout
    assert [kernel.entries for kernel in project.open().select("k").kernels] == [(FILL_WORD,), (FILL_HALF,)]
    project.append("kernels/k/k.hip", "// a comment\n")
    assert project.build().compiled == []
    project.replace("kernels/k/solver.yaml", "fill<lib", "fil<lib")
    project.scons().refused("entry in solver.yaml", "did you mean 'fill'?")


def test_a_written_entry_has_the_limits_of_its_symbol(project):
    source = "template <int N> __global__ __attribute__((amdgpu_flat_work_group_size(1, N))) void k(int *) {}"
    project.solver("k", "kernels: [{source: k.hip, entry: 'k<64>', block: [128]}]", k_hip=GLOBAL + source)
    project.scons().refused("allows 64 work-items")


@pytest.mark.parametrize("symbol", ["scale", "_Z", "_Z99short", "_Z1k\0v", "_Z1ké"])
def test_what_is_no_mangled_name_is_shown_as_it_is(symbol):
    assert kernel_name(symbol) == symbol


def test_a_newer_clang_gives_older_headers_their_wave_size(project):
    runtime = "#if WAVE == 32\n#include <hip/hip_runtime.h>\n#endif\n"  # it refuses waves of 64 on this arch
    source = hip("k", "sinf(*out)", f"{runtime}static_assert(__AMDGCN_WAVEFRONT_SIZE == WAVE);")
    declaration = """
        kernels:
          - {source: k.hip, defines: {WAVE: "${arch.wave_size}"}}
          - {source: k.hip, defines: {WAVE: 64}, options: [-mwavefrontsize64]}
    """
    project.solver("k", declaration, k_hip=source)
    project.variables |= {"clang": needs.debian_clang(), "rocm": needs.unstable_root() / "usr"}
    project.build("arch=gfx1100")
    assert len(set(codes(project, "gfx1100"))) == 2
    assert "device_libs" in project.manifest("gfx1100")["toolchain"]


def test_amds_layout_is_found_with_its_own_clang(project):
    rocm = project.root / "rocm"
    project.link("rocm/include", needs.unstable_root() / "usr/include")
    project.link("rocm/amdgcn/bitcode", needs.device_libs())
    project.script("rocm/lib/llvm/bin/clang", f'touch {rocm}/used\nexec {needs.debian_clang()} "$@"')
    project.solver("k", "kernels: [{source: k.hip}]", k_hip="__global__ void k(float *x) { *x = sinf(*x); }")
    project.build("clang=", f"rocm={rocm}", env={"ROCM_PATH": "/nowhere"})
    assert (rocm / "used").exists()
    project.scons(f"clang={needs.debian_clang()}", "rocm=none", env={"ROCM_PATH": rocm}).refused("rocm=", "hipcc")
    project.scons("rocm=kernels").refused("rocm=", "hip_runtime.h")


def test_ziglang_says_once_what_to_install_and_still_builds_a_source_without_headers(project):
    project.variables["rocm"] = needs.unstable_root() / "usr"
    project.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k")).build()
    project.write("kernels/k/k.hip", hip("k", top="#include <hip/hip_runtime.h>"))
    assert project.scons().refused("ziglang").stderr.count("install hipcc and libamdhip64-dev") == 1


def test_the_target_is_read_as_clang_23_spells_it(project):
    project.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k")).build()
    (code,) = codes(project)
    # The note keeps its length, and the header gets a processor number that kbake does not know.
    old = b"\xadamdhsa.target\xb9amdgcn-amd-amdhsa--gfx90a\xaeamdhsa.version\x92\x01\x02"
    new = b"\xadamdhsa.target\xd9\x21amdgcn-amd-amdhsa-unknown-gfx9999\xa7padding\x00"
    assert old in code
    respelt = code[:48] + b"\xfe" + code[49:].replace(old, new)
    assert read_object(respelt).target.processor == "gfx9999"
