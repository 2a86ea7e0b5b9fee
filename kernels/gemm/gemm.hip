// C = A x B with f32 accumulation. All three are row-major, with no gaps between rows.
//
//   a, b, c     m x k, k x n and m x n elements: f16 if HALF is 1, else f32
//   workspace   splits x m x n floats; never touched, and may be null, when splits is 1
//   m, n, k     32-bit, positive
//   splits      32-bit, equal to the grid's y size
//
// Launch ceil(m / TILE_M) * ceil(n / TILE_N) by `splits` workgroups of 256 work-items.
// With one split the kernel writes C. With more, each split writes its partial product to its own
// plane of the workspace, which need not be cleared, and `reduce` must follow to write C.
#include "element.h"
#include "tile.h"

// The depth of the slices of A and B that are in LDS at one time.
#ifndef TILE_K
#define TILE_K 16
#endif

// How many steps through a slice are unrolled.
#ifndef UNROLL
#define UNROLL 4
#endif

// Spare floats after each LDS row of A. Staging transposes A, which without them hits one bank.
#ifndef LDS_PAD
#define LDS_PAD 1
#endif

constexpr int A_PITCH = TILE_M + LDS_PAD;
constexpr int UNROLL_STEPS = UNROLL;  // nvcc does not expand a macro in `#pragma unroll`.

KERNEL(GROUP_SIZE)
gemm(const element* __restrict__ a, const element* __restrict__ b, element* __restrict__ c,
     float* __restrict__ workspace, int m, int n, int k, int splits) {
  SHARED float a_slice[TILE_K * A_PITCH];
  SHARED float b_slice[TILE_K * TILE_N];

  const int tiles_across = tile_count(n, TILE_N);
  const int top = group_id_x() / tiles_across * TILE_M;
  const int left = group_id_x() % tiles_across * TILE_N;

  // A split that gets no slice still stores its zeros, because `reduce` reads every plane.
  const int split = group_id_y();
  const int slices = tile_count(k, TILE_K);
  const int share = tile_count(slices, splits);
  const int first = split * share;
  const int end = first + share < slices ? first + share : slices;

  RegisterTile<TILE_M, TILE_N> tile;
  for (int slice = first; slice < end; ++slice) {
    stage_tile<TILE_M, TILE_K, 1, A_PITCH>(a_slice, a, m, k, top, slice * TILE_K);
    stage_tile<TILE_K, TILE_N, TILE_N, 1>(b_slice, b, k, n, slice * TILE_K, left);
    group_barrier();
#pragma unroll UNROLL_STEPS
    for (int step = 0; step < TILE_K; ++step) {
      tile.add_outer_product(a_slice + step * A_PITCH, b_slice + step * TILE_N);
    }
    group_barrier();
  }

  if (splits == 1) {
    tile.store(c, m, n, top, left);
  } else {
    tile.store(workspace + split * offset_of(m, 0, n), m, n, top, left);
  }
}
