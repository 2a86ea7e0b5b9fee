"""The variables that distributions set for every ROCm package."""

import os
import shutil

import pytest

import needs
from harness import opencl
from installing import tree
from kbake.pipeline.settings import parse_settings


@pytest.mark.parametrize("name", ["GPU_TARGETS", "AMDGPU_TARGETS"])
@pytest.mark.parametrize("text", ["gfx90a:xnack-;gfx1100;", "gfx90a:xnack-,gfx1100", " gfx90a:xnack-  gfx1100 "])
def test_an_arch_list_is_split_as_distributions_write_it(name, text):
    for arguments, host in (({name: text}, {}), ({}, {name: text})):
        assert parse_settings(arguments, host, strict=True).arch == ("gfx90a:xnack-", "gfx1100")


def test_arch_wins_over_a_variable_and_that_over_the_environment(scale):
    def archs(*arguments):
        run = scale.build("list", *arguments, env={"GPU_TARGETS": "gfx1100;gfx1030;"})
        return {name.split(".")[1] for name in run.stdout.split()}

    assert archs("AMDGPU_TARGETS=gfx942") == {"gfx90a"}
    assert archs("arch=", "AMDGPU_TARGETS=gfx942") == {"gfx942"}
    assert archs("arch=") == {"gfx1100", "gfx1030"}


@pytest.mark.parametrize("name, below", [("ROCM_PATH", ""), ("HIP_CLANG_PATH", "/llvm/bin")])
def test_the_compiler_comes_from_the_environment(scale, name, below):
    used = scale.root / "used"
    scale.script("rocm/llvm/bin/clang", f'echo "$*" >> {used}\nexec {needs.zig()} clang "$@"')
    scale.build("clang=", env={name: f"{scale.root}/rocm{below}"})
    assert "FACTOR=2" in used.read_text()


@pytest.mark.parametrize("name", ["ROCM_PATH", "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH"])
def test_the_device_libraries_come_from_the_environment(project, name):
    project.solver("sine", "kernels: [{source: sine.cl}]", sine_cl=opencl("sine", "sin((float)out[1])"))
    project.variables["clang"] = needs.debian_clang()
    bitcode = shutil.copytree(needs.device_libs(), project.root / "rocm/amdgcn/bitcode")
    project.scons("device_libs=none").refused("sin")
    assert project.build(env={name: project.root / "rocm" if name == "ROCM_PATH" else bitcode}).compiled
    (bitcode / "ocml.bc").write_bytes(b"damaged")
    project.scons(env={name: project.root / "rocm" if name == "ROCM_PATH" else bitcode}).refused("ocml.bc")


@pytest.mark.parametrize("name", ["HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH"])
def test_a_wrong_path_is_refused_by_its_name(scale, name):
    del scale.variables["clang"]
    assert not scale.scons(env={name: "/nowhere"}).refused(f"{name}=/nowhere").compiled


def test_host_flags_stay_out_of_device_compiles(scale, tmp_path):
    flags = "-march=x86-64-v3 -fcf-protection -g -DBIAS=11"
    scale.build()
    other = scale.copy(tmp_path / "other")
    other.replace("SConstruct", "generate])", f"generate], CXXFLAGS={flags!r}, CCFLAGS={flags!r})")
    env = dict.fromkeys(["CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "HIPFLAGS"], flags) | {"CXX": os.devnull}
    assert other.build(env=env).compiled
    assert tree(other.root / "dist") == tree(scale.root / "dist")
