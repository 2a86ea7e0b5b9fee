// The gated activation of a transformer's feed-forward layer, on pairs of half-precision values.
#include <hip/hip_runtime.h>

#include <hip/hip_fp16.h>

static __device__ float silu(float x) { return x / (1 + __expf(-x)); }

__global__ void __launch_bounds__(BLOCK) swiglu(__half2 *y, const __half2 *gate, const __half2 *up, int pairs) {
  const int i = blockIdx.x * BLOCK + threadIdx.x;
  if (i >= pairs) return;
  const float2 g = __half22float2(gate[i]);
  y[i] = __hmul2(__floats2half2_rn(silu(g.x), silu(g.y)), up[i]);
}
