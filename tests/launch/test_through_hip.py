"""`launch` through AMD's real HIP runtime, over the stand-in for its kernel driver."""

import json
import struct

from harness import hip

LAUNCH = """
import ctypes, json, os, sys, gpu, kbake
stand_in, library, results = gpu.Gpu(), kbake.open(sys.argv[1]), []
stand_in.call("hipStreamCreate", ctypes.byref(stream := ctypes.c_void_p()))
for solver, asked, given in json.loads(sys.argv[2]):
    solution = library.select(solver, device=0, **asked)
    stand_in.dispatches.clear()
    solution.launch(**given, stream=stream if results else None)
    stand_in.call("hipDeviceSynchronize")
    queued = [each._replace(arguments=each.arguments.hex())._asdict() for each in stand_in.dispatches]
    results.append({"arch": solution.arch, "num_cu": solution.num_cu, "queued": queued})
print(json.dumps(results), flush=True)
os._exit(0)
"""
A, B, C, WORKSPACE = (0x7E00_0000_0000 + (n << 20) for n in range(4))


def run(hip_runtime, device, folder, *launches):
    return hip_runtime.run(device, "-c", LAUNCH, folder, json.dumps(launches))


def packet(queued, layout):
    values = struct.unpack_from(layout, bytes.fromhex(queued["arguments"]))
    return queued["block"], queued["work_items"], list(values)


def test_the_librarys_kernels_are_queued_with_their_sizes_and_arguments(hip_runtime, library):
    split = {
        "problem": {"dtype": "f16", "m": 100, "n": 70, "k": 512},
        "config": {"tile_m": 64, "tile_n": 64, "split_k": 4},
    }
    given, provided, saxpy, transpose, fill = run(
        hip_runtime,
        "gfx90a:sramecc+:xnack-",
        library.root / "dist",
        ("gemm", split, {"a": A, "b": B, "c": C, "workspace": WORKSPACE}),
        ("gemm", split, {"a": A, "b": B, "c": C}),
        ("saxpy", {"problem": {"count": 5000}}, {"alpha": 3, "x": A, "y": B}),
        ("transpose", {"problem": {"rows": 17, "cols": 33}}, {"input": A, "output": B}),
        ("fill", {"problem": {"count": 257}}, {"out": A, "value": 0xDEADBEEF}),
    )
    own = packet(provided["queued"][0], "<4Q")[2][3]
    assert own and own % 256 == 0
    for result, workspace in ((given, WORKSPACE), (provided, own)):
        gemm, reduce = result["queued"]
        assert packet(gemm, "<4Q4i") == ([256, 1, 1], [4 * 256, 4, 1], [A, B, C, workspace, 100, 70, 512, 4])
        assert packet(reduce, "<2Q3i") == ([256, 1, 1], [28 * 256, 1, 1], [workspace, C, 100, 70, 4])
    assert packet(*saxpy["queued"], "<f4x2Qi") == ([256, 1, 1], [5 * 256, 1, 1], [3.0, A, B, 5000])
    assert packet(*transpose["queued"], "<2Q3i") == ([16, 16, 1], [48, 32, 1], [A, B, 17, 33, 0])
    assert transpose["queued"][0]["lds_bytes"] == 4 * 16 * 17 + 4  # HIP adds the size of the __local pointer
    assert packet(*fill["queued"], "<Q2I") == ([256, 1, 1], [512, 1, 1], [A, 0xDEADBEEF, 257])


def test_the_device_gives_its_whole_target_id_and_hip_adds_the_hidden_arguments(hip_runtime, project):
    declaration = "arguments: [out]\nkernels: [{source: k.hip, args: [out], grid: [num_cu, 3], block: [32, 2]}]"
    project.solver("s", declaration, k_hip=hip("k", "*(int *)__builtin_amdgcn_implicitarg_ptr()"))
    project.build("arch=gfx90a,gfx90a:xnack+,gfx90a:sramecc+:xnack-")
    for device, arch in [("gfx90a:sramecc+:xnack-",) * 2, ("gfx90a:sramecc-:xnack+", "gfx90a:xnack+")]:
        (result,) = run(hip_runtime, device, project.root / "dist", ("s", {}, {"out": A}))
        assert (result["arch"], result["num_cu"]) == (arch, 8)
        # The first hidden arguments are the counts of workgroups, and then the block.
        assert packet(*result["queued"], "<Q3I3H") == ([32, 2, 1], [8 * 32, 6, 1], [A, 8, 3, 1, 32, 2, 1])
