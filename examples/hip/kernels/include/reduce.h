#pragma once

#include <hip/hip_runtime.h>

// Combines one value from each thread of the block, and gives the result to all of them.
template <int BLOCK, typename Combine>
__device__ float block_reduce(float value, Combine combine) {
  static_assert(BLOCK % 64 == 0, "a block must be whole waves");
  __shared__ float of_wave[BLOCK / 32];
  for (int distance = warpSize / 2; distance > 0; distance /= 2) value = combine(value, __shfl_xor(value, distance));
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % warpSize == 0) of_wave[threadIdx.x / warpSize] = value;
  __syncthreads();
  value = of_wave[0];
  for (int wave = 1; wave < BLOCK / warpSize; ++wave) value = combine(value, of_wave[wave]);
  return value;
}
