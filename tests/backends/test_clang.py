"""Finding compilers, and the objects that they make."""

import io
import os
import shutil
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

import needs
from harness import REPOSITORY, assembly, cli, hip, opencl


def header(project, arch="gfx90a", solver="k"):
    elf = ELFFile(io.BytesIO(project.open().select(solver, arch=arch).kernels[0].code))
    return elf["e_flags"], elf["e_ident"]["EI_ABIVERSION"] + 2


@pytest.fixture
def one(project):
    return project.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k"))


def test_targets_and_code_object_versions(one, clang):
    one.build("arch=gfx90a,gfx90a:xnack-:sramecc+,gfx11-generic", f"clang={clang}")
    assert one.archive("gfx90a:sramecc+:xnack-").exists()
    found = [header(one, arch) for arch in ("gfx90a", "gfx90a:sramecc+:xnack-", "gfx1101")]
    assert found == [(0x53F, 5), (0xE3F, 5), (0x01000054, 6)]
    one.build("code_object_version=4", f"clang={clang}")
    assert header(one) == (0x53F, 4)
    one.scons("arch=gfx11-generic", "code_object_version=5").refused("needs code object version 6")


def test_all_means_every_profile_that_the_toolchain_accepts(one):
    one.write("arch_profiles/gfx940.yaml", "num_cu: [228]\nwave_size: 64\nlds_bytes: 65536\n")
    one.write("kernels/k/solver.yaml", "applies: startswith(arch.name, 'gfx')\nkernels: [{source: k.hip}]")
    one.build("arch=all")
    shipped = [path.stem for path in (REPOSITORY / "arch_profiles").glob("gfx*.yaml")]
    unknown_to_clang_22 = ("gfx1154", "gfx117", "gfx11-7", "gfx12-5", "gfx1250-", "gfx13")
    shipped = [name for name in shipped if not name.startswith(unknown_to_clang_22)]
    assert len(shipped) == len(list(one.root.glob("dist/*-gfx*"))) == 39
    assert cli("verify", one.root / "dist", "--arch", ",".join(shipped)).status == 0
    one.scons("arch=gfx940").refused("does not know this processor")


@pytest.mark.parametrize(
    ("kernel", "source", "words"),
    [
        ("{source: k.cl, options: ['-mcpu=gfx90a:xnack+']}", opencl("k"), "is for gfx90a:xnack+, not gfx90a"),
        (
            "{source: k.cl, language: hip, options: [-fgpu-rdc]}",
            hip("k"),
            "The option '-fgpu-rdc' makes relocatable code",
        ),
        (
            "{source: k.cl, language: hip, options: [--offload-arch=gfx942]}",
            hip("k"),
            "'--offload-arch=gfx942' names GPUs",
        ),
        (
            "{source: k.cl, language: hip, options: [--use_fast_math]}",
            hip("k"),
            "Remove '--use_fast_math', which is for another",
        ),
        ("{source: k.cl, options: [-mcpu=gfx908]}", opencl("k"), "is for gfx908, not gfx90a"),
        ("{source: k.cl, entry: scael}", opencl("scale"), "no entry point 'scael'; did you mean 'scale'?"),
        ("{source: k.cl}", "int helper(void) { return 1; }", "has no entry point"),
        ("{source: k.cl, language: hip}", "__global__ void k() {}", "HIP's headers were not found"),
    ],
)
def test_a_wrong_object_is_not_stored(project, kernel, source, words):
    project.solver("k", f"kernels: [{kernel}]", k_cl=source).scons().refused(words)
    assert not list(project.root.glob("build/store/*/*"))


def test_a_changed_entry_is_checked_against_the_stored_object(one):
    one.build()
    one.write("kernels/k/solver.yaml", "kernels: [{source: k.hip, entry: other}]")
    one.scons().refused("no entry point 'other'")


def test_device_libraries_are_linked_where_they_are_named(project, clang):
    source = hip("k", "__ocml_sin_f32(*out)", 'extern "C" __attribute__((device)) float __ocml_sin_f32(float);')
    project.solver("k", "kernels: [{source: k.hip}]", k_hip=source).variables["clang"] = clang
    project.scons().refused("__ocml_sin_f32", "device_libs=")
    project.build(f"device_libs={needs.device_libs()}")
    assert "device_libs" in project.manifest()["toolchain"]


def test_the_search_goes_from_rocm_over_path_to_the_extra(one, tmp_path):
    def version(**env):
        one.build("clang=", env={"ROCM_PATH": tmp_path / "none", **env})
        return one.manifest()["toolchain"]["clang"]["version"]

    def renamed(name, label):
        one.script(name, f'{needs.zig()} clang "$@"; status=$?; [ "$1" = --version ] || exit $status')
        one.replace(name, "#!/bin/sh\n", f'#!/bin/sh\n[ "$1" = --version ] && echo {label} clang version 22 && exit\n')

    one.script("bin/clang", "echo clang version 14.0.6")
    assert version(PATH=one.root / "bin").startswith("clang version 2")
    renamed("bin/clang-21", "path")
    assert version(PATH=one.root / "bin").startswith("path")
    renamed("rocm/llvm/bin/clang", "rocm")
    assert version(PATH=one.root / "bin", ROCM_PATH=one.root / "rocm").startswith("rocm")


def test_the_named_compiler_wins_with_its_own_linker(one):
    for name in ("clang", "lld", "ld.lld"):
        one.script(f"bin/{name}", f"touch {one.root}/used; exit 1")
    one.build(f"clang={needs.debian_clang()}", env={"PATH": f"{one.root}/bin:{os.environ['PATH']}"})
    assert one.manifest()["toolchain"]["lld"]["version"].startswith("Debian LLD 22")
    assert not (one.root / "used").exists()


def test_nothing_probes_a_device(one, tmp_path):
    one.solver("cl", "kernels: [{source: k.cl}]", k_cl=opencl("k"))
    log = tmp_path / "trace"
    strace = [needs.program("strace"), "-f", "-o", log, "-e", "trace=%file"]
    one.build(f"clang={needs.debian_clang()}", launcher=strace)
    trace = log.read_text()
    assert "k.hip" in trace
    for sign in ("/dev/kfd", "/dev/dri", "/dev/nvidia", "/sys/class/kfd", "rocminfo", "amdgpu-arch", 'offload-arch"'):
        assert sign not in trace


def test_an_objects_recorded_commands_give_its_hash(scale, tmp_path):
    scale.solver(
        "s", "kernels: [{source: [a.s, b.s], defines: {N: 3}}]", a_s=assembly("a", "s_nop N"), b_s=assembly("b")
    )
    scale.build(f"clang={needs.debian_clang()}")
    tools = os.path.dirname(os.path.realpath(needs.debian_clang()))
    for target in cli("list", scale.archive(), "--json").json:
        folder, (made,) = scale.root / "kernels" / target["solver"], target["objects"]
        for step in made["commands"]:
            subprocess.run(step["argv"], input=step["stdin"], cwd=folder, env={"PATH": tools}, text=True, check=True)
        assert subprocess.check_output(["sha256sum", folder / "kernel.co"], text=True).split()[0] == made["sha256"]


def test_sources_outside_the_project_leave_no_trace_of_their_folder(project, tmp_path, clang):
    project.solver("k", "kernels: [{source: k.hip, options: [-g]}]").variables["clang"] = clang
    first = project.write("../first/k.hip", hip("k", "__FILE__[*out]", '#include "k.h"')).parent
    (first / "k.h").write_text("#include <stddef.h>\n")
    project.build(f"source_dirs={first}")
    archive = project.archive().read_bytes()
    project.variables["source_dirs"] = shutil.move(first, tmp_path / "somewhere else")
    assert project.build().compiled == []
    assert project.archive().read_bytes() == archive
    project.assert_as_clean()
