"""Objects that were built elsewhere, here by the real clang, clang-offload-bundler and NVRTC."""

import hashlib
import random
import struct
import subprocess
import zlib

import pytest
import yaml
import zstandard

import needs
from harness import REPOSITORY, Project, cli, hip, opencl
from kbake.backends.objects import check_prebuilt
from kbake.backends.prebuilt.bundle import object_for
from kbake.model.errors import KbakeError
from kbake.model.target import GENERIC_MEMBERS, TargetId
from nvidia_tools import compiler, for_nvidia

MAINTAINER = "Kernel team <kernels@example.org>"
NO_TOOLS = {"PATH": "/nowhere"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """Gives the path of an object whose entry point is `k`."""
    folder = tmp_path_factory.mktemp("objects")

    def make(arch, value=1, version=5):
        path = folder / f"{arch}-{value}-{version}.co"
        if not path.exists():
            flags = ["--no-default-config", "--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib", "-cl-no-stdinc"]
            command = [needs.debian_clang(), *flags, f"-mcode-object-version={version}", "-x", "cl", "-", "-o", path]
            subprocess.run(command, input=opencl("k", value), text=True, check=True)
        return path

    return make


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    project = for_nvidia(Project(tmp_path_factory.mktemp("cubin")))
    project.solver("k", "kernels: [{source: k.hip}]", k_hip=hip("k")).build("arch=sm_80")
    return project.open().select("k", problem={}).kernels[0].code


@pytest.fixture
def blobs(project, made):
    """Two prebuilt configs, and no compiler."""
    project.variables = {"arch": "gfx90a", "configs": "all", "clang": "/no/clang", "nvcc": "/no/nvcc"}
    for tile in (1, 2):
        project.write(f"kernels/gemm/blobs/gemm_{tile}.co", made("gfx90a", tile).read_bytes())
    kernels = "kernels:\n- source: blobs/gemm_${tile}.co\n  entry: k\n"
    return project.solver("gemm", f"params: {{tile: [1, 2]}}\ndefault: {{tile: 1}}\n{kernels}")


def bundled(objects, *flags, env=None):
    """`objects` has a path for each target ID."""
    program = needs.program("clang-offload-bundler-22")
    ids = ["host-x86_64-unknown-linux-gnu-"]
    ids += [f"{'hip-spirv64' if 'spirv' in arch else 'hipv4-amdgcn'}-amd-amdhsa--{arch}" for arch in objects]
    inputs = [f"--input={path}" for path in ("/dev/null", *objects.values())]
    command = [program, "--type=o", f"--targets={','.join(ids)}", *inputs, "--output=-", *flags]
    return subprocess.run(command, env=env, capture_output=True, check=True).stdout


def test_objects_are_packed_as_they_are_with_no_compiler_and_tracked(blobs, made):
    assert "0 compiled, 0 reused, 2 prebuilt; wrote" in blobs.build(env=NO_TOOLS).stdout
    assert blobs.open().select("gemm", problem={}).kernels[0].code == made("gfx90a").read_bytes()
    assert blobs.build().report["ran"] == []
    blobs.write("kernels/gemm/blobs/gemm_2.co", made("gfx90a", 3).read_bytes())
    run = blobs.build("--debug=explain", "audit=all")
    assert [run.report[key] for key in ("compiled", "reused", "prebuilt", "audited")] == [0, 1, 1, 2]
    assert "because kernels/gemm/blobs/gemm_2.co changed" in run.output
    blobs.assert_as_clean()


def test_the_manifest_inspect_and_list_mark_them(blobs, made):
    blobs.write("kernels/gemm/blobs/gemm_2.co", made("gfx90a", 2, version=4).read_bytes())
    blobs.solver("own", "kernels: [{source: k.hip}]", k_hip=hip("k")).build(f"clang={needs.zig()}")
    solvers = blobs.manifest()["solvers"]
    assert (solvers["gemm"]["prebuilt_objects"], solvers["own"]["prebuilt_objects"]) == (2, 0)
    assert "prebuilt   gemm (2 of 2 objects)\n" in cli("inspect", blobs.archive()).stdout
    listed = cli("list", blobs.archive(), "--json").stdout
    assert '"prebuilt": true' in listed and '"prebuilt": false' in listed
    assert cli("verify", blobs.archive()).status == 0


def test_all_needs_no_compiler_and_takes_the_vendors_of_the_objects(blobs, cubin):
    def archs():
        return {name.split(".")[1] for name in blobs.names("arch=all")}

    blobs.append("kernels/gemm/solver.yaml", "applies: arch.name == 'gfx90a'\n")
    blobs.build("arch=all", env=NO_TOOLS)
    assert len(list(blobs.root.glob("dist/*"))) == len(list(REPOSITORY.glob("arch_profiles/gfx*")))
    blobs.solver("nv", "applies: arch.name in ('sm_80', 'sm_89')\nkernels: [{source: k.cubin}]", k_cubin=cubin)
    assert archs() == {"gfx90a", "sm_80", "sm_89"}
    blobs.solver("own", "kernels: [{source: k.hip}]", k_hip=hip("k")).scons("arch=all", "nvcc=").refused("/no/clang")
    assert "sm_80" in " ".join(blobs.names("arch=all", "exclude=own"))


def test_every_format_a_cache_and_shards_hold_them(project, made, tmp_path):
    files = {"a__k_hsaco": made("gfx11-generic", version=6).read_bytes(), "b__k_hsaco": made("gfx1100").read_bytes()}
    project.solver("k", "kernels: [{source: a/k.hsaco}, {source: b/k.hsaco}]", **files)
    project.replace("SConstruct", '"MIT"', f'"MIT", maintainer={MAINTAINER!r}')
    project.variables |= {"arch": "gfx1100", "cache": tmp_path / "cache"}
    project.copy(tmp_path / "other").build("compile", "shard=1/1")
    assert project.build("format=kbake,kdb,kpack,wheel,deb,rpm").report["prebuilt"] == 0
    assert project.manifest("gfx1100")["solvers"]["k"]["prebuilt_objects"] == 2
    assert len(cli("verify", project.root / "dist", "--json").json["archives"]) == 3
    project.scons("code_object_version=5").refused("has version 6", "code_object_version=5")


@pytest.mark.parametrize(
    ("built", "served", "refused"),
    [
        ("gfx90a", "gfx90a gfx90a:xnack- gfx90a:sramecc+:xnack+", "gfx908 gfx942 sm_90"),
        ("gfx90a:xnack-", "gfx90a:xnack- gfx90a:sramecc+:xnack-", "gfx90a gfx90a:xnack+"),
        ("gfx11-generic", "gfx11-generic gfx1100 gfx1151", "gfx1200"),
        ("gfx1100", "gfx1100", "gfx11-generic gfx1101"),
        ("sm_80", "sm_80 sm_86 sm_89", "sm_75 sm_87 sm_90 gfx90a"),
    ],
)
def test_an_object_must_run_on_every_device_of_the_arch(made, cubin, built, served, refused):
    code = cubin if built == "sm_80" else made(built, version=6).read_bytes()
    for arch in served.split():
        assert check_prebuilt(code, TargetId.parse(arch)).prebuilt
    for arch in refused.split():
        with pytest.raises(KbakeError) as error:
            check_prebuilt(code, TargetId.parse(arch))
        assert f"is for {built}, not {arch};" in str(error.value)


def test_a_cubin_with_a_suffix_serves_only_archs_of_its_own_revision():
    pairs = [("sm_90a", "sm_90"), ("sm_100a", "sm_100a"), ("sm_100a", "sm_100"), ("sm_100a", "sm_103a")]
    assert [TargetId(built).serves(TargetId(arch)) for built, arch in pairs] == [True, True, False, False]


def test_the_members_of_generic_targets_are_those_of_the_profiles():
    profiles = {path.stem: yaml.safe_load(path.read_text()) for path in REPOSITORY.glob("arch_profiles/*.yaml")}
    stated = {name: profile["generic"] for name, profile in profiles.items() if "generic" in profile}
    assert {member: generic for generic, members in GENERIC_MEMBERS.items() for member in members} == stated


@pytest.mark.parametrize("compression", [None, "2", "3"])
def test_each_arch_gets_its_own_object_of_a_bundle(project, made, compression):
    objects = {arch: made(arch, version=6) for arch in ("gfx90a:xnack-", "gfx11-generic", "gfx1100")}
    flags = ["--compress"] if compression else []
    data = bundled(objects, *flags, env={"COMPRESSED_BUNDLE_FORMAT_VERSION": compression or "3"})
    assert data.startswith(b"CCOB" + bytes([int(compression)]) if compression else b"__CLANG")
    project.solver("k", "kernels: [{source: k.co}]", k_co=data).build("arch=gfx90a:xnack-,gfx1100,gfx1101")
    for arch, built in (("gfx90a:xnack-", "gfx90a:xnack-"), ("gfx1100", "gfx1100"), ("gfx1101", "gfx11-generic")):
        assert project.open().select("k", arch=arch, problem={}).kernels[0].code == objects[built].read_bytes()
    with pytest.raises(KbakeError, match="objects for gfx90a:xnack-, gfx11-generic, gfx1100, not gfx942"):
        object_for(data, TargetId("gfx942"))


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("method", [zlib, zstandard])
def test_a_compressed_bundle_of_any_version_and_method_opens_as_it_does_for_the_bundler(made, version, method):
    """Today's bundler writes neither version 1 nor zlib, so they are made here. It still reads both."""
    plain = bundled({"gfx90a": made("gfx90a")})
    packed = method.compress(plain)
    sizes = {1: struct.pack("<I", len(plain)), 2: struct.pack("<II", 24 + len(packed), len(plain))}
    sizes[3] = struct.pack("<QQ", 32 + len(packed), len(plain))
    head = b"CCOB" + struct.pack("<HH", version, method is zstandard) + sizes[version]
    data = head + hashlib.md5(plain).digest()[:8] + packed
    command = [needs.program("clang-offload-bundler-22"), "--unbundle", "--type=o", "--input=-", "--output=-"]
    theirs = subprocess.check_output([*command, "--targets=hipv4-amdgcn-amd-amdhsa--gfx90a"], input=data)
    assert object_for(data, TargetId("gfx90a")) == theirs == made("gfx90a").read_bytes()


def test_spir_v_in_a_bundle_is_passed_over(made, tmp_path):
    (tmp_path / "k.spv").write_bytes(b"\x03\x02\x23\x07" + bytes(16))
    data = bundled({"amdgcnspirv": tmp_path / "k.spv", "gfx90a": made("gfx90a")})
    assert object_for(data, TargetId("gfx90a")) == made("gfx90a").read_bytes()


def test_a_fatbin_is_refused_with_the_way_to_open_it(project, cubin):
    path = project.solver("k", "kernels: [{source: k.cubin}]", k_cubin=cubin).root / "kernels/k/k.cubin"
    command = [compiler("nvcc").with_name("fatbinary"), f"--image3=kind=elf,sm=80,file={path}", f"--create={path}.fat"]
    subprocess.run(command, check=True)
    path.with_name("k.cubin.fat").replace(path)
    project.scons("arch=sm_80").refused("the file is a fatbin", "cuobjdump -xelf all")


def test_damage_is_never_more_than_an_error(made, cubin):
    chance, objects = random.Random(1), {"gfx90a": made("gfx90a")}
    for whole in (objects["gfx90a"].read_bytes(), cubin, bundled(objects), bundled(objects, "--compress")):
        arch = TargetId("sm_80" if whole is cubin else "gfx90a")
        for size in chance.sample(range(len(whole) - 8), 50):
            with pytest.raises(KbakeError):
                check_prebuilt(object_for(whole[:size], arch), arch)
        for _ in range(500):
            data = bytearray(whole)
            data[chance.randrange(chance.choice([200, len(data)]))] = chance.choice([0, 1, 0x7F, 0xFF])
            try:
                assert check_prebuilt(object_for(bytes(data), arch), arch).entries
            except KbakeError:
                continue


@pytest.mark.parametrize(
    ("more", "arguments", "words"),
    [
        ("", ["arch=gfx942"], "(kernels/gemm/blobs/gemm_1.co): the object is for gfx90a, not gfx942"),
        ("  defines: {A: 1}\n", [], "solver.yaml:6: kernels[0].defines: a prebuilt object is not compiled"),
        ("- {source: blobs/gemm_1.co, entry: kk}\n", [], "no entry point 'kk'; use one of k"),
        ("- {source: [blobs/gemm_1.co, blobs/gemm_2.co]}\n", [], "cannot be joined"),
    ],
)
def test_mistakes(blobs, more, arguments, words):
    blobs.append("kernels/gemm/solver.yaml", more)
    blobs.scons("-j1", *arguments).refused(words)
