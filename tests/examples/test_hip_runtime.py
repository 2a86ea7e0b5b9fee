"""AMD's own runtime loads what kbake builds."""

import shutil

import pytest

import kbake
import needs
from harness import REPOSITORY, cli, hip


@pytest.mark.parametrize("device", ["gfx90a:sramecc+:xnack-", "gfx1010:xnack-"])
def test_it_loads_the_library(hip_runtime, library, device):
    hip_runtime.assert_loads(device, library.archive(device.partition(":")[0]))


def test_it_loads_the_librarys_defaults_on_other_generations(hip_runtime, library, tmp_path):
    project, archs = library.copy(tmp_path / "project"), ("gfx906", "gfx942", "gfx1100", "gfx1201")
    project.build(f"arch={','.join(archs)}", "configs=defaults")
    for arch in archs:
        hip_runtime.assert_loads(arch, project.archive(arch))


def test_it_loads_the_mlir_example(hip_runtime, project):
    needs.program("mlir-opt-22")
    shutil.copytree(REPOSITORY / "examples/mlir", project.root, dirs_exist_ok=True)
    project.build("arch=gfx90a,gfx1100", f"clang={needs.debian_clang()}")
    for arch in ("gfx90a", "gfx1100"):
        hip_runtime.assert_loads(arch, project.archive(arch))


def test_it_loads_an_object_exactly_where_selection_offers_it(hip_runtime, project):
    archs = ("gfx90a", "gfx90a:xnack+", "gfx90a:sramecc+:xnack-", "gfx908")
    project.solver("s", "kernels: [{source: k.hip}]", k_hip=hip("k")).build(f"arch={','.join(archs)}")
    paths = [project.archive(arch) for arch in archs]
    for device in ("gfx90a:sramecc+:xnack-", "gfx90a:sramecc-:xnack+"):
        offered = set()
        for path in paths:
            try:
                offered.add(kbake.open(path).select("s", arch=device).kernels[0].sha256)
            except kbake.NoKernel:
                continue
        assert len(offered) == 2
        assert {name for name, found in hip_runtime.load(device, *paths).items() if type(found) is dict} == offered


def test_it_refuses_a_generic_target_and_loads_code_object_version_4(hip_runtime, project):
    project.solver("s", "kernels: [{source: k.hip}]", k_hip=hip("k")).build("arch=gfx11-generic")
    (refusal,) = hip_runtime.load("gfx1100", project.archive("gfx11-generic")).values()
    assert refusal.startswith("hipModuleLoadData: ")
    project.build("arch=gfx1100", "code_object_version=4")
    hip_runtime.assert_loads("gfx1100", project.archive("gfx1100"))


LAUNCH = """
import json, os, sys, gpu, kbake
(kernel,) = kbake.open(sys.argv[1]).select("s").kernels
device, values = gpu.Gpu(), [bytes.fromhex(each) for each in sys.argv[2:]]
function = device.function(device.load(kernel.code), kernel.entry)
queued = device.launch(function, kernel.grid, kernel.block, kernel.shared_bytes, values)
print(json.dumps(queued._replace(arguments=queued.arguments.hex())._asdict()), flush=True)
os._exit(0)
"""


def test_a_launch_is_queued_with_the_selected_sizes_and_the_listed_argument_layout(hip_runtime, project):
    source = 'extern "C" __attribute__((global)) void k(char c, double d, short s, int i) {}'
    declaration = "kernels: [{source: k.hip, grid: [3, 2], block: [16, 4], shared_bytes: 512}]"
    project.solver("s", declaration, k_hip=source).build()
    values = ["a1", "b1b2b3b4b5b6b7b8", "c1c2", "d1d2d3d4"]
    queued = hip_runtime.run("gfx90a", "-c", LAUNCH, project.archive(), *values)
    assert (queued["block"], queued["work_items"], queued["lds_bytes"]) == ([16, 4, 1], [48, 8, 1], 512)
    args = cli("list", project.archive(), "--json").json[0]["objects"][0]["entries"]["k"]["args"]
    assert [bytes.fromhex(queued["arguments"])[each["offset"] :][: each["size"]].hex() for each in args] == values
