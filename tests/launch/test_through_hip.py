"""`launch` through AMD's real HIP runtime, over the stand-in for its kernel driver."""

import json
import struct

from harness import cli, hip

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


def test_the_librarys_kernels_are_queued_with_their_sizes_and_arguments(each_hip_runtime, library):
    split = {
        "problem": {"dtype": "f16", "m": 100, "n": 70, "k": 512},
        "config": {"tile_m": 64, "tile_n": 64, "split_k": 4},
    }
    given, provided, saxpy, transpose, fill = run(
        each_hip_runtime,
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


def test_the_device_gives_its_whole_target_id_and_hip_adds_the_hidden_arguments(each_hip_runtime, project):
    declaration = "arguments: [out]\nkernels: [{source: k.hip, args: [out], grid: [num_cu, 3], block: [32, 2]}]"
    project.solver("s", declaration, k_hip=hip("k", "*(int *)__builtin_amdgcn_implicitarg_ptr()"))
    project.build("arch=gfx90a,gfx90a:xnack+,gfx90a:sramecc+:xnack-")
    for device, arch in [("gfx90a:sramecc+:xnack-",) * 2, ("gfx90a:sramecc-:xnack+", "gfx90a:xnack+")]:
        (result,) = run(each_hip_runtime, device, project.root / "dist", ("s", {}, {"out": A}))
        assert (result["arch"], result["num_cu"]) == (arch, 8)
        # The first hidden arguments are the counts of workgroups, and then the block.
        assert packet(*result["queued"], "<Q3I3H") == ([32, 2, 1], [8 * 32, 6, 1], [A, 8, 3, 1, 32, 2, 1])


def test_hip_loads_the_librarys_objects(each_hip_runtime, library):
    each_hip_runtime.assert_loads("gfx90a", library.archive())


def test_the_lds_that_selection_counts_is_what_hip_queues(each_hip_runtime, project):
    source = "kernel void k(global long *x, local long *more) { volatile local char own[5]; own[*x] = 1; *x = *more; }"
    solver = "problem: {n: int}\narguments: [x]\n"
    solver += "kernels: [{source: k.cl, args: [x, 0], grid: [1], block: [64], shared_bytes: n}]"
    project.solver("s", solver, k_cl=source).build()
    (result,) = run(each_hip_runtime, "gfx90a", project.root / "dist", ("s", {"problem": {"n": 100}}, {"x": A}))
    most = 65536 - (result["queued"][0]["lds_bytes"] - 100)
    statuses = [cli("select", project.archive(), "s", f"n={n}").status for n in (most, most + 1)]
    assert (most, statuses[0], bool(statuses[1])) == (65536 - 12, 0, True)


WORKSPACES = """
import ctypes, json, os, struct, sys, types, gpu, kbake
stand_in, hip = gpu.Gpu(), ctypes.CDLL(os.environ["STAND_IN_HIP"])
solution = kbake.open(sys.argv[1]).select("s", device=0)
first, second, graph, runnable = (ctypes.c_void_p() for _ in range(4))
for stream in (first, second):
    stand_in.call("hipStreamCreate", ctypes.byref(stream))

def workspaces():
    stand_in.call("hipDeviceSynchronize")
    found = [struct.unpack_from("<2Q", each.arguments)[1] for each in stand_in.dispatches]
    stand_in.dispatches.clear()
    return found

def launch(*streams, x=0x7E0000000000):
    for stream in streams:
        solution.launch(x=x, stream=stream)

launch(first)
results = {"first": workspaces()}
launch(first, first)
results["one stream"] = workspaces()
stand_in.is_paused = True
launch(first, second)
stand_in.is_paused = False
results["two streams"] = workspaces()
results["last error"] = hip.hipGetLastError()
stand_in.call("hipStreamBeginCapture", first, 0)
launch(first, first)
stand_in.call("hipStreamEndCapture", first, ctypes.byref(graph))
stand_in.call("hipGraphGetNodes", graph, None, ctypes.byref(count := ctypes.c_size_t()))
stand_in.call("hipGraphInstantiate", ctypes.byref(runnable), graph, None, None, ctypes.c_size_t())
workspaces()
stand_in.call("hipGraphLaunch", runnable, first)
results["graph"], results["nodes"] = workspaces(), count.value

class Tensor:
    is_cuda, dtype = True, "torch.int32"
    is_contiguous, data_ptr, get_device = lambda _: True, lambda _: 4096, lambda _: 0

calls = results["calls of torch"] = []
cuda = types.SimpleNamespace(
    caching_allocator_alloc=lambda *given: calls.append(given[:2]) or 8192, caching_allocator_delete=calls.append)
sys.modules["torch"] = types.SimpleNamespace(Tensor=Tensor, cuda=cuda)
launch(first, x=Tensor())
results["torch"] = workspaces()
print(json.dumps(results), flush=True)
os._exit(0)
"""


def test_a_workspace_is_plain_memory_that_no_two_streams_or_graphs_share(each_hip_runtime, project):
    solver = "workspace: 1000\narguments: [x]\nkernels: [{source: k.cl, args: [x, workspace], grid: [1], block: [64]}]"
    project.solver("s", solver, k_cl="kernel void k(global int *x, global int *w) { *x = *w; }").build()
    found = each_hip_runtime.run("gfx90a", "-c", WORKSPACES, project.root / "dist")
    assert found["one stream"] == found["first"] * 2
    assert len(set(found["two streams"])) == 2
    assert found["last error"] == 0
    assert (found["nodes"], len(found["graph"]), len(set(found["graph"]) - set(found["two streams"]))) == (2, 2, 1)
    assert (found["torch"], found["calls of torch"]) == ([8192], [[1000, 0], 8192])
