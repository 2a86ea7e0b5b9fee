// Sums the partial products that `gemm` left in the workspace. The order is fixed, so results repeat.
//
//   workspace      splits x m x n floats
//   c              m x n elements: f16 if HALF is 1, else f32
//   m, n, splits   32-bit, the values that `gemm` was given
//
// Launch ceil(m * n / 256) workgroups of 256 work-items.
#include "element.h"

constexpr int BLOCK = 256;

KERNEL(BLOCK)
reduce(const float* __restrict__ workspace, element* __restrict__ c, int m, int n, int splits) {
  const long long plane = static_cast<long long>(m) * n;
  const long long index = static_cast<long long>(group_id_x()) * BLOCK + local_id();
  if (index >= plane) return;

  float sum = 0.0f;
  for (int split = 0; split < splits; ++split) sum += workspace[split * plane + index];
  store_float(c + index, sum);
}
