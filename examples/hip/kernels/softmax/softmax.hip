// The softmax of each row. One block takes one row.
#include <hip/hip_runtime.h>

#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>

#include "reduce.h"

namespace attention {

template <typename T, int BLOCK = 256>
__global__ void __launch_bounds__(BLOCK) softmax(T *y, const T *x, int columns) {
  const size_t row = size_t{blockIdx.x} * columns;
  float largest = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < columns; i += BLOCK) largest = fmaxf(largest, float(x[row + i]));
  largest = block_reduce<BLOCK>(largest, [](float a, float b) { return fmaxf(a, b); });
  for (int i = threadIdx.x; i < columns; i += BLOCK) sum += expf(float(x[row + i]) - largest);
  sum = block_reduce<BLOCK>(sum, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < columns; i += BLOCK) y[row + i] = T(expf(float(x[row + i]) - largest) / sum);
}

template __global__ void softmax<float>(float *, const float *, int);
template __global__ void softmax<half>(half *, const half *, int);

}  // namespace attention
