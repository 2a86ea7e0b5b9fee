"""Solvers whose launches are not plain, for the stand-in driver and for a real GPU."""

CUDA = """
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

struct Inner { short offset; float *out; };
struct Job { bool doubles; Inner inner; const float *in; int n, stride; float alpha; };
extern "C" __global__ void by_job(char first, Job job) {
  if (int i = threadIdx.x; i < job.n)
    job.inner.out[i] = job.alpha * job.in[i * job.stride] * (1 + job.doubles) + job.inner.offset + first;
}

__device__ void wait_for_all(cg::grid_group &grid) { grid.sync(); }
extern "C" __global__ void total(int *parts, int *out) {
  auto grid = cg::this_grid();
  parts[blockIdx.x] = blockIdx.x;
  wait_for_all(grid);
  if (!blockIdx.x) for (int n = 0; n < gridDim.x; n++) *out += parts[n];
}

extern "C" __global__ void ranks(int *out) {
  auto cluster = cg::this_cluster();
  out[cg::this_grid().block_rank()] = 100 * cluster.num_blocks() + cluster.block_rank();
  cluster.sync();
}
"""
BY_JOB = """\
problem: {n: int, stride: int}
arguments: [x: "*f32", out: "*f32", alpha: float]
strided: [x]
kernels:
  - source: ../special.cu
    entry: by_job
    args: [3, struct: [bool: n > 2, struct: [i16: -7, pointer: out], pointer: x, i32: n, i32: stride, f32: alpha]]
    grid: [1]
    block: [64]
"""
TOTAL = """\
arguments: [out]
workspace: 4 * num_cu
kernels: [{source: ../special.cu, entry: total, args: [workspace, out], grid: [num_cu], block: [1]}]
"""
RANKS = """\
problem: {blocks: int, size: int, together: [false, true]}
arguments: [out]
kernels:
  - {source: ../special.cu, entry: ranks, args: [out], grid: [blocks], block: [1], cluster: [size],
     cooperative: together}
"""
TRITON = """
import triton
import triton.language as tl


@triton.jit
def twice(x):
    return 2 * x


@triton.jit
def tiles(x, out, shape, FUNCTION: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [shape[0], shape[1]], [shape[1], 1], [64, 64])
    rows = 64 * tl.program_id(0) + tl.arange(0, 64)
    tl.store(out + rows[:, None] * 64 + tl.arange(0, 64)[None, :], FUNCTION(source.load([64 * tl.program_id(0), 0])))
"""
TILES = """\
problem: {rows: int}
params: {ctas: [1, 2]}
default: [{when: rows < 1000, config: {ctas: 1}}, {config: {ctas: 2}}]
workspace: 100
kernels:
  - source: tiles.py
    entry: tiles
    signature: {x: "*fp32:16", out: "*fp32:16", shape: [i32, "i32:16"]}
    defines: {FUNCTION: "@twice"}
    options: ["num_ctas=${ctas}"]
    grid: [rows // 64]
"""


def declare(project):
    project.write("kernels/special.cu", CUDA)
    project.solver("by_job", BY_JOB).solver("total", TOTAL).solver("ranks", RANKS)
    return project.solver("tiles", TILES, tiles_py=TRITON)
