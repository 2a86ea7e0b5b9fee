#include <hip/hip_runtime.h>

// Adds up the partial products that a split k has left in the workspace.
extern "C" __global__ void sum(const _Float16 *parts, _Float16 *c, int elements, int splits) {
  const long i = long(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= elements) return;
  float total = 0;
  for (long split = 0; split < splits; split++) total += parts[split * elements + i];
  c[i] = total;
}
