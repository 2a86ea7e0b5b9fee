"""libkbake as a user gets it: installed, linked to a program, and behind kbake-select."""

import re
import subprocess

import pytest

import guides
import kbake
import needs
import nvidia_tools
import planning
from c_library import run
from harness import REPOSITORY, cli

EXAMPLE = REPOSITORY / "examples/cpp"
# It has functions with names that the library uses inside.
PROGRAM = """\
#include <kbake.h>
#include <stdio.h>
int parse(void) { return 0; }
int arena_free(void) { return 0; }
int main(int argc, char **argv) {
    kbake_library *library;
    if (kbake_open(argv[argc - 1], NULL, NULL, &library, NULL)) return 1;
    printf("%s %s", kbake_get_package(library)->name, kbake_version());
    return parse() + arena_free();
}
"""
# The stand-in GPU is a thread of this program, so the example is linked as a shared object, whose main it calls.
# Each launch is given with the GEMM's arguments from the workspace on.
CALL_MAIN = """
import ctypes, gpu, json, os, struct, sys, tempfile
device, words, result = gpu.Gpu(), [each.encode() for each in sys.argv[1:]], os.fdopen(os.dup(1), "w")
with tempfile.TemporaryFile("w+") as output, result:
    os.dup2(output.fileno(), 1), os.dup2(output.fileno(), 2)
    status = ctypes.CDLL(sys.argv[1]).main(len(words), (ctypes.c_char_p * len(words))(*words))
    output.seek(0)
    launches = [(*each[:2], struct.unpack_from("<24xQ4i", each.arguments)) for each in device.dispatches]
    json.dump([status, output.read(), launches], result)
"""


@pytest.fixture(scope="module")
def prefix(plain, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", plain, "--prefix", folder)
    return folder


def build_with_cmake(source, folder, prefix, *options):
    run("cmake", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}", *options)
    run("cmake", "--build", folder)
    return folder


def test_both_libraries_define_the_headers_functions_and_nothing_else(prefix):
    declared = set(re.findall(r"^KBAKE_API .*?(\w+)\(", (prefix / "include/kbake.h").read_text(), re.MULTILINE))
    for name, table in (("libkbake.so", "--dynamic"), ("libkbake.a", "--extern-only")):
        assert (
            set(re.findall(r"^\w+ \w (\w+)", run("nm", table, "--defined-only", prefix / "lib" / name), re.MULTILINE))
            == declared
        )
    assert "soname: [libkbake.so.1]" in run("readelf", "--dynamic", prefix / "lib/libkbake.so")


def test_the_library_calls_nothing_that_prints_or_ends_the_process(prefix):
    called = set(re.findall(r" U (\w+)", run("nm", "--dynamic", prefix / "lib/libkbake.so")))
    assert "zip_stat" in called
    assert not [
        each
        for each in called
        if re.fullmatch(r"_*(abort|exit|assert_fail|v?f?printf(_chk)?|f?puts|perror|stderr|stdout)", each)
    ]


def test_a_c99_program_links_the_static_library_through_cmake_and_pkg_config(prefix, library, tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.18)\nproject(p C)\nfind_package(kbake {kbake.__version__} REQUIRED)\n"
        "add_executable(main main.c)\ntarget_link_libraries(main kbake::kbake_static)\n"
    )
    build_with_cmake(tmp_path, tmp_path / "build", prefix, "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wpedantic -Werror")
    options = run(
        "pkg-config", "--static", "--cflags", "--libs", "kbake", env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    )
    run("cc", tmp_path / "main.c", *options.replace("-lkbake", "-l:libkbake.a").split(), "-o", tmp_path / "main")
    for program in (tmp_path / "build/main", tmp_path / "main"):
        assert run(program, library.archive()) == f"lib {kbake.__version__}"
        assert "libkbake" not in run("readelf", "--dynamic", program)


def test_the_manuals_page(prefix, library, tmp_path):
    (tmp_path / "dist").symlink_to(library.root / "dist")

    def execute(folder, *argv):
        paths = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig", "LD_LIBRARY_PATH": prefix / "lib"}
        return guides.on_this_machine(folder, *argv, env=paths | {"PATH": f"{prefix}/bin:/usr/bin:/bin"})

    guides.follow("docs/c-library.md", tmp_path, execute)


def assert_selects_alike(prefix, *arguments):
    expected = cli("select", *arguments, "--json")
    done = subprocess.run([prefix / "bin/kbake-select", *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (expected.status, expected.stdout)
    assert bool(done.returncode) == bool(done.stderr)
    return done.returncode


@pytest.mark.parametrize(
    ("words", "status"),
    [
        ("gemm --arch gfx90a --num-cu 104 dtype=f16 m=1024 n=1024 k=8192", 0),
        ("gemm dtype=F32 --arch=gfx1010 m=8.0 --json n=+8 k=8 --name lib --vers 1.0", 0),
        ("gemm --arch gfx90a dtype=f16 m=8 n=8 k=8 --config tile_m=64 --config tile_n=64 --config split_k=1", 0),
        ("gemm --arch gfx90a dtype=f16 m=8 n=8 k=8 --config tile_m=64", 1),
        ("gemm --arch gfx90a dtype=f16 m=8 n=8 k=8 k=8", 1),
        ("gemm --arch gfx90a dtype=f16 m=8 n=8 k", 1),
        ("gemm --arch gfx90a dtype=f64 m=8 n=8 k=8", 1),
        ("saxpy count=8", 1),
        ("saxpy --arch gfx90a count=8 --num-cu 0", 1),
        ("saxpy --arch gfx90a count=8 --version 2", 1),
        ("saxpy --arch gfx90a count=8 --num-cu many", 2),
        ("saxpy --arch gfx90a count=8 --fast", 2),
        ("", 2),
    ],
)
def test_kbake_select_prints_what_the_python_command_does(prefix, library, words, status):
    assert assert_selects_alike(prefix, library.root / "dist", *words.split()) == status


def test_kbake_select_escapes_text_as_python_does(prefix, tmp_path):
    plan = planning.plan("{params: {label: str}, default: {label: a}, kernels: [{source: a.hip}]}")
    path = planning.parts_of(plan).write(tmp_path / "a.kbake")
    assert assert_selects_alike(prefix, path, "s", "--config", 'label="\\/\n\1\x7fé\N{GRINNING FACE}\udcff') == 0


def test_kbake_select_reports_a_full_disk(prefix, library):
    command = [prefix / "bin/kbake-select", library.archive(), "saxpy", "count=1"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "cannot write the output" in done.stderr


def test_the_example_launches_through_the_real_hip_runtime(prefix, library, hip_runtime, tmp_path):
    """No kernel runs over the stand-in driver, so the example must find the product wrong."""
    (tmp_path / "hip").symlink_to(needs.unstable_root().resolve() / "usr/include/hip")
    runtime = needs.folder("KBAKE_TEST_HIP_RUNTIME", "AMD's HIP runtime") / "libamdhip64.so"
    options = ["-DGPU_RUNTIME=hip", f"-DHIP_INCLUDE_DIR={tmp_path}", f"-DHIP_LIBRARY={runtime}"]
    options += ["-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror -fPIC", "-DCMAKE_EXE_LINKER_FLAGS=-shared"]
    program = build_with_cmake(EXAMPLE, tmp_path / "build", prefix, *options) / "gemm"
    arguments = [program, library.root / "dist", 100, 65, 8]
    status, output, launches = hip_runtime.run("gfx90a:sramecc+:xnack-", "-c", CALL_MAIN, *arguments)
    assert "gets the default config tile_m=64 tile_n=64 split_k=1" in output
    assert (status, output.splitlines()[-1]) == (1, "gemm: the product is not the CPU's")
    assert [[256, 1, 1], [4 * 256, 1, 1], [0, 100, 65, 8, 1]] in launches


def test_the_example_compiles_for_cuda(prefix):
    include = nvidia_tools.compiler("nvcc").parent.parent / "include"
    options = ["-fsyntax-only", "-Wall", "-Wextra", "-Werror", "-isystem", include, "-I", prefix / "include"]
    run("g++", *options, EXAMPLE / "gpu_cuda.cpp")
