// What a kernel needs from HIP or CUDA, under one set of names.
//
// Nothing is included here: NVRTC has no headers, and a clang without ROCm has no HIP headers.
// The names differ from HIP's own, so the file also works where those headers are present.
#ifndef KERNELS_DEVICE_H
#define KERNELS_DEVICE_H

#if defined(__HIP__)

#define KERNEL(block) extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, block))) void
#define DEVICE __attribute__((device, always_inline)) inline
#define SHARED __attribute__((shared))

typedef _Float16 f16;

DEVICE int local_id() { return __builtin_amdgcn_workitem_id_x(); }
DEVICE int group_id_x() { return __builtin_amdgcn_workgroup_id_x(); }
DEVICE int group_id_y() { return __builtin_amdgcn_workgroup_id_y(); }

// s_barrier only makes the waves meet; the fences order their memory accesses around it.
DEVICE void group_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

DEVICE float load_float(const f16* from) { return *from; }
DEVICE void store_float(f16* to, float value) { *to = static_cast<f16>(value); }

#elif defined(__CUDACC__)

#define KERNEL(block) extern "C" __global__ void __launch_bounds__(block)
#define DEVICE __device__ __forceinline__
#define SHARED __shared__

struct f16 {
  unsigned short bits;
};

DEVICE int local_id() { return threadIdx.x; }
DEVICE int group_id_x() { return blockIdx.x; }
DEVICE int group_id_y() { return blockIdx.y; }
DEVICE void group_barrier() { __syncthreads(); }

DEVICE float load_float(const f16* from) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(from->bits));
  return value;
}

DEVICE void store_float(f16* to, float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  to->bits = bits;
}

#else
#error "device.h needs a HIP or CUDA compiler"
#endif

DEVICE float load_float(const float* from) { return *from; }
DEVICE void store_float(float* to, float value) { *to = value; }

#endif
