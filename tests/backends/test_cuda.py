"""NVIDIA archs, with the nvcc and the NVRTC of NVIDIA's own wheels."""

import json
import os
import shutil

import pytest

import kbake
import needs
from harness import REPOSITORY, Project, cli, opencl
from kbake.backends.objects import check_object
from kbake.model.target import TargetId
from nvidia_tools import compiler, for_nvidia, wheel_folders

GEMM = {"dtype": "f16", "m": 8, "n": 8, "k": 8}
ONE = "kernels:\n  - source: one.cu\n    include: [../first, ../include]\n"


def cuda(value="1", top=""):
    return f'{top}\nextern "C" __global__ void one(int *out) {{ *out = {value}; }}\n'


def code(project, arch="sm_90"):
    return project.open().select("one", arch=arch).kernels[0].code


@pytest.fixture(params=["nvcc", "nvrtc"])
def either(request, project):
    return for_nvidia(project, request.param)


@pytest.fixture
def nvrtc(project):
    return for_nvidia(project)


@pytest.fixture(scope="module")
def several(tmp_path_factory):
    project = for_nvidia(Project(tmp_path_factory.mktemp("several")))
    body = "__shared__ int s[64]; int l[99]; for (int i = 0; i < *o; ++i) l[i] = s[i] = o[i]; *o = l[o[1]] + s[o[2]];"
    project.solver("one", ONE, one_cu=f'extern "C" __global__ void one(int *o) {{ {body} }}')
    project.build("arch=sm_80,sm_86,sm_90,sm_90a,sm_100f,sm_120a")
    return project


def test_the_library_builds_its_gemm_and_leaves_out_the_amd_solvers(either):
    shutil.copytree(REPOSITORY / "kernels", either.root / "kernels")
    either.build("configs=defaults", "-j2")
    solution = either.open().select("gemm", arch="sm_90", num_cu=132, problem=GEMM)
    assert (solution.origin, solution.kernels[0].entry) == ("default", "gemm")
    coverage = {name: solver["coverage"] for name, solver in either.manifest("sm_90")["solvers"].items()}
    assert coverage.pop("gemm") == "complete"
    assert set(coverage.values()) == {"not_applicable"}
    assert cli("verify", either.root / "dist", "--arch", "sm_90").status == 0
    assert either.build("configs=defaults").report["ran"] == []


def test_only_a_real_change_compiles(either):
    either.write("kernels/include/outer.h", '#include "deep/inner.h"\n')
    either.write("kernels/include/deep/inner.h", "#define BIAS 10\n")
    probe = '#include "outer.h"\n#if __has_include("extra.h")\n#include "extra.h"\n#endif'
    either.solver("one", ONE, one_cu=cuda("BIAS", probe)).build()
    seen = {code(either)}
    for name, text in [
        ("include/deep/inner.h", "#define BIAS 11\n"),
        ("first/outer.h", "#define BIAS 12\n"),
        ("one/outer.h", "#define BIAS 13\n"),
        ("include/extra.h", "#undef BIAS\n#define BIAS 14\n"),
    ]:
        either.write(f"kernels/{name}", text)
        assert either.build().report["compiled"] == 1, name
        assert code(either) not in seen
        seen.add(code(either))
    either.write("kernels/one/one.cu", "// A comment.\n\n#define UNUSED 1\n" + cuda("BIAS", probe))
    assert either.build().report["compiled"] == 0


def test_a_header_that_only_sm_90a_reads_is_tracked(either):
    top = '#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n#include "hopper.h"\n#endif'
    either.solver("one", ONE, one_cu=cuda("BIAS", top), hopper_h="#define BIAS 1\n").build("arch=sm_90a")
    either.write("kernels/one/hopper.h", "#define BIAS 2\n")
    assert either.build("arch=sm_90a").report["compiled"] == 1


def test_a_macro_in_a_pragma_counts(nvrtc):
    source = 'extern "C" __global__ void one(int *o) {\n#pragma unroll STEPS\nfor (int i = 1; i < *o; ++i) o[i]++; }'
    nvrtc.solver("one", f"{ONE}    defines: {{STEPS: 2}}\n", one_cu=source).build()
    before = code(nvrtc)
    nvrtc.replace("kernels/one/solver.yaml", "STEPS: 2", "STEPS: 8")
    nvrtc.build()
    assert code(nvrtc) != before


def test_with_line_information_a_comment_compiles(nvrtc):
    nvrtc.solver("one", f"{ONE}    options: [-lineinfo]\n", one_cu=cuda()).build()
    nvrtc.write("kernels/one/one.cu", cuda(top="\n// A comment."))
    assert nvrtc.build().report["compiled"] == 1


def test_another_folder_gives_the_same_bytes(either):
    hidden = "namespace { __device__ int hidden[4]; }\n__device__ char file[] = __FILE__;"
    either.solver("one", ONE, one_cu=cuda("hidden[*out]++", hidden)).build()
    either.assert_as_clean()
    listed = cli("list", either.archive("sm_90"), "--json").stdout
    assert "one.cu" in listed
    assert not any(folder in listed for folder in (str(either.root), str(REPOSITORY), *wheel_folders()))


def test_nvcc_keeps_an_outside_folders_path_out_of_the_object(project, tmp_path):
    (outside := tmp_path / "else where").mkdir()
    (outside / "where.h").write_text("__device__ char file[] = __FILE__;\n")
    declaration = f"kernels: [{{source: one.cu, include: ['{outside}']}}]"
    for_nvidia(project, "nvcc").solver("one", declaration, one_cu=cuda(top="#include <where.h>")).build()
    assert b"external/0/where.h\0" in code(project)


def test_hip_headers_joined_sources_and_awkward_defines(either):
    declaration = r"""
        kernels:
          - source: [first part.hip, one.hip]
            defines:
              ADD(a,b): ((a) + (b))
              TEXT: '"a, \"b\" $(touch made) `c` \\"'
    """
    either.write("kernels/one/first part.hip", "#include <hip/hip_runtime.h>\n#include <hip/hip_fp16.h>\n")
    source = cuda("ADD(__half2int_rn(__int2half_rn(*out)), threadIdx.x)", "__device__ char text[] = TEXT;")
    either.solver("one", declaration, one_hip=source).build()
    assert b'a, "b" $(touch made) `c` \\\0' in code(either)
    assert not list(either.root.rglob("made"))


@pytest.mark.parametrize(("top", "word"), [('#include "absent.h"', "absent.h"), ("#error stop", "stop"), ("x y;", "x")])
def test_a_failed_compile_shows_the_compilers_words(either, top, word):
    either.solver("one", ONE, one_cu=cuda(top=top)).scons().refused("one.cu", "error", word, "To repeat it")
    assert not list(either.root.glob("dist/*.kbake"))


def test_an_option_that_nvcc_would_give_to_a_shell_is_refused(project):
    for_nvidia(project, "nvcc").solver("one", f"{ONE}    options: ['-DX=$(touch made)']\n", one_cu=cuda())
    project.scons().refused("nvcc would misread the '$'", "nvcc=nvrtc")
    assert not list(project.root.rglob("made"))


@pytest.mark.parametrize(
    ("option", "words"), [("-arch=sm_80", "is for sm_80, not sm_90"), ("-rdc=true", "not a whole, linked NVIDIA cubin")]
)
def test_an_object_that_the_device_could_not_load_is_refused(project, option, words):
    for_nvidia(project, "nvcc").solver("one", f"{ONE}    options: [{option}]\n", one_cu=cuda())
    project.scons().refused(words)


def test_a_language_that_cannot_target_the_arch_says_so(nvrtc):
    nvrtc.solver("one", ONE, one_cu=cuda()).solver("two", "kernels: [{source: two.cl}]", two_cl=opencl("two"))
    nvrtc.scons().refused("arch=sm_90: opencl sources cannot", "arch.vendor == 'amd'")
    nvrtc.scons("arch=gfx90a", "solver=one").refused("arch=gfx90a: cuda sources cannot", "language: hip")


def test_a_compiler_that_cannot_serve_is_named(nvrtc):
    nvrtc.solver("one", ONE, one_cu=cuda())
    nvrtc.scons("nvcc=/no/nvcc").refused("nvcc=/no/nvcc: there is no such program")
    nvrtc.scons(f"nvcc={shutil.which('true')}").refused("it is not nvcc")
    nvrtc.scons("arch=sm_70").refused("NVRTC 13", "does not know this processor")
    nvrtc.scons("arch=sm_90:xnack-").refused("sm_90 has no xnack feature")


def test_unnamed_the_compiler_is_a_usable_nvcc_else_nvrtc(nvrtc):
    del nvrtc.variables["nvcc"]
    nvrtc.solver("one", ONE, one_cu=cuda())
    nvrtc.build(env={"CUDA_HOME": compiler("nvcc").parent.parent})
    assert list(nvrtc.manifest("sm_90")["toolchain"]) == ["nvcc"]
    broken = nvrtc.script("tools/nvcc", "exit 1")
    run = nvrtc.build(env={"PATH": broken.parent, "CUDA_HOME": None, "CUDA_PATH": None})
    assert list(nvrtc.manifest("sm_90")["toolchain"]) == ["nvrtc"]
    assert run.report["compiled"] == 1


def test_all_takes_in_nvidia_only_where_its_compiler_is_named(scale):
    spy = scale.script("tools/nvcc", f"echo > {scale.root}/asked")
    scale.build(env={"CUDA_HOME": None, "PATH": spy.parent})
    assert not any(".sm_" in name for name in scale.build("list", "arch=all", env={"PATH": spy.parent}).stdout.split())
    assert not (scale.root / "asked").exists()
    archs = {name.split(".")[1] for name in scale.names("arch=all", f"nvcc={compiler('nvrtc')}")}
    assert {"gfx90a", "sm_80", "sm_90a"} <= archs
    assert "sm_70" not in archs


@pytest.mark.parametrize(
    ("device", "served_by"),
    [
        *[("sm_80", "sm_80"), ("sm_86", "sm_86"), ("sm_89", "sm_86"), ("sm_90", "sm_90a"), ("sm_103", "sm_100f")],
        *[("sm_120", "sm_120a"), ("sm_121", None), ("sm_75", None), ("sm_87", None), ("gfx90a", None)],
    ],
)
def test_a_cubin_serves_its_own_and_later_minor_revisions(several, device, served_by):
    if served_by:
        assert several.open().select("one", arch=device).arch == served_by
    else:
        with pytest.raises(kbake.NoKernel, match="no archive that runs on"):
            several.open().select("one", arch=device)


def test_registers_and_memory_are_listed(several):
    assert cli("verify", several.root / "dist").status == 0
    targets = cli("list", several.archive("sm_80"), "--json").json
    assert [target["num_cu"] for target in targets] == [56, 108]
    used = targets[0]["objects"][0]["entries"]["one"]
    assert used["lds_bytes"] == 256
    assert used["scratch_bytes"] >= 99 * 4
    assert 8 <= used["vgprs"] <= 255


def test_a_cubin_is_checked_against_its_arch(several):
    specific = code(several, "sm_90")
    with pytest.raises(kbake.KbakeError, match="is for sm_90a, not sm_90"):
        check_object(specific, TargetId("sm_90"))
    with pytest.raises(kbake.KbakeError, match="AMDGPU"):
        check_object(specific, TargetId("gfx90a"))
    for size in range(0, len(specific), 97):
        with pytest.raises(kbake.KbakeError, match="not a whole"):
            check_object(specific[:size], TargetId("sm_90a"))


@pytest.mark.parametrize("name", ["nvcc", "nvrtc"])
def test_an_anonymous_namespace_gives_the_same_cubin_in_any_folder(project, name):
    top = "namespace { __device__ int table[4]; __device__ __noinline__ int next(int i) { return table[i]++; } }"
    for_nvidia(project, name).solver("one", ONE, one_cu=cuda("next(*out)", top))
    project.build("audit=all")
    project.assert_as_clean()


def test_a_template_is_instantiated_also_through_an_alias_and_beside_other_kernels(either):
    source = (
        cuda() + "using Real = float;\ntemplate <class T, int N, int M = 2> __global__ void fill(T *x) { *x = N * M; }"
    )
    solver = "params: {n: [3, 4]}\ndefault: {n: 3}\nkernels: [{source: one.cu, entry: 'fill<Real, ${n}>'}]"
    assert either.solver("one", solver, one_cu=source).build("configs=all").report["compiled"] == 2
    entries = [each.kernels[0].entry for each in either.open().candidates("one")]
    assert entries == ["_Z4fillIfLi3ELi2EEvPT_", "_Z4fillIfLi4ELi2EEvPT_"]
    either.assert_as_clean("configs=all")


def test_the_options_of_public_projects_work_or_are_named(either):
    works = ["--threads", "4", "--use_fast_math", "--ptxas-options=--warn-on-spills,--warn-on-local-memory-usage"]
    fails = {"-rdc=true": "makes relocatable code", "-arch=sm_80": "names GPUs, which arch= does", "-fPIC": "Remove"}
    for number, options in enumerate([works, *([each] for each in fails)]):
        either.solver(f"s{number}", json.dumps({"kernels": [{"source": "one.cu", "options": options}]}), one_cu=cuda())
    report = either.scons("-k").report
    assert report["compiled"] == 1
    for (option, words), failure in zip(
        fails.items(), sorted(report["failed"], key=lambda each: each["target"]), strict=True
    ):
        assert [line for line in failure["message"].splitlines() if option in line and words in line], failure


def test_nvrtc_says_that_nvcc_has_the_hosts_headers(nvrtc):
    nvrtc.solver("one", ONE, one_cu=cuda(top="#include <stdio.h>")).scons().refused("stdio.h", "nvcc would do")


@pytest.mark.parametrize(("variable", "text"), [("NVCC_CCBIN", "{}"), ("NVCC_PREPEND_FLAGS", " -ccbin={}")])
def test_nvccs_variables_name_its_host_compiler(project, variable, text):
    good = needs.program("g++")
    for_nvidia(project, "nvcc").solver("one", ONE, one_cu=cuda())
    project.script("bin/gcc", f'exec {good} -U__GNUC__ -D__GNUC__=99 "$@"')
    path = {"PATH": f"{project.root}/bin:{os.environ['PATH']}"}
    project.scons(env=path).refused("unsupported GNU version", "NVCC_CCBIN")
    assert project.build(env=path | {variable: text.format(good)}).compiled == ["one default"]


@pytest.mark.parametrize(
    ("text", "words"), [(".version 8.0\n.target sm_90\n", "is PTX"), ("junk" * 30, "NVIDIA cubin")]
)
def test_a_prebuilt_file_is_judged_as_nvidias(nvrtc, text, words):
    nvrtc.solver("one", "kernels: [{source: k.ptx, language: prebuilt}]", k_ptx=text).scons().refused(words)
