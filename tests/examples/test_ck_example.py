"""One instance of examples/ck, with Debian experimental's Composable Kernel. Each takes half a minute to compile."""

import json
import shutil

import needs
from harness import REPOSITORY
from unstable import unstable

A, B, C, WORKSPACE = (0x7E00_0000_0000 + (n << 30) for n in range(4))
# Prints the grid and the bytes of Composable Kernel's own Argument, for each line of sizes and splits.
ORACLE = f"""
#include <cstdio>
#include <new>
#include "kernels/gemm/instance.h"
int main() {{
  for (int m, n, k, splits; scanf("%d %d %d %d", &m, &n, &k, &splits) == 4; puts("")) {{
    alignas(Gemm::Argument) unsigned char bytes[sizeof(Gemm::Argument)] = {{}};
    Half *c = (Half *)(splits > 1 ? {WORKSPACE} : {C});
    new (bytes) Gemm::Argument((Half *){A}, (Half *){B}, c, m, n, k, k, k, n, splits, splits > 1);
    auto [x, y, z] = Gemm::CalculateGridSize(m, n, splits);
    printf("%d %d %d ", x, y, z);
    for (unsigned char byte : bytes) printf("%02x", byte);
  }}
}}
"""
LAUNCH = """
import json, os, sys, gpu, kbake
stand_in, library, results = gpu.Gpu(), kbake.open(sys.argv[1]), []
for (m, n, k, _), split_k in json.loads(sys.argv[2]):
    config = {"instance": "64x64x64", "split_k": split_k}
    solution = library.select("gemm", device=0, problem={"m": m, "n": n, "k": k}, config=config)
    stand_in.dispatches.clear()
    solution.launch(**json.loads(sys.argv[3]))
    stand_in.call("hipDeviceSynchronize")
    first, *others = stand_in.dispatches
    results.append([first.work_items, first.arguments[:112].hex(), len(others), solution.workspace_bytes])
print(json.dumps(results), flush=True)
os._exit(0)
"""
# The stand-in GPU has 8 CUs, so two tiles get four splits.
CASES = [((100, 72, 520, 1), 1), ((100, 72, 520, 4), 4), ((64, 128, 4104, 4), -1), ((1024, 1024, 1024, 1), -1)]


def test_the_packets_hold_composable_kernels_own_argument(hip_runtime):
    with unstable(needs.experimental_root) as system:
        root = shutil.copytree(REPOSITORY / "examples/ck", system.folder / "ck")
        (root / "kernels/gemm/tuning/made_up.csv").write_text(
            "arch,m,n,k,instance,split_k\ngfx90a,100,72,520,64x64x64,4"
        )
        solver = root / "kernels/gemm/solver.yaml"
        solver.write_text(solver.read_text().replace("${has_loop}", "true"))
        run = system.run(root, "scons", "-Q", "arch=gfx90a")
        assert run.status == 0, run.output
        (root / "oracle.hip").write_text(ORACLE)
        (root / "sizes").write_text("".join("{} {} {} {}\n".format(*sizes) for sizes, _ in CASES))
        flags = (
            "-std=c++20 -w --offload-host-only -DTILE_M=64 -DTILE_N=64 -DTILE_K=64 -Wl,--unresolved-symbols=ignore-all"
        )
        oracle = system.run(
            root, "sh", "-ec", f"hipcc --offload-arch=gfx90a {flags} oracle.hip -o oracle; ./oracle < sizes"
        )
        assert oracle.status == 0, oracle.output
        given = json.dumps({"a": A, "b": B, "c": C, "workspace": WORKSPACE})
        queued = hip_runtime.run("gfx90a", "-c", LAUNCH, root / "dist", json.dumps(CASES), given)
    for ((m, n, _, splits), _), line, found in zip(CASES, oracle.stdout.splitlines(), queued, strict=True):
        x, y, z, argument = line.split()
        without_virtual_table = "0" * 16 + argument[16:]
        workspace = 2 * splits * m * n * (splits > 1)
        assert found == [[256 * int(x), int(y), int(z)], without_virtual_table, int(splits > 1), workspace]
