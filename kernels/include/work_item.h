// Work-item functions for OpenCL C.
//
// On AMDGPU the standard ones live in the device libraries, which these kernels do without.
// Some toolchains also lack OpenCL's header, so kernels use only the language's own types:
// `unsigned` and `long`, not `uint` and `size_t`.
#ifndef KERNELS_WORK_ITEM_H
#define KERNELS_WORK_ITEM_H

#ifdef __AMDGCN__

static inline int local_id_x(void) { return __builtin_amdgcn_workitem_id_x(); }
static inline int local_id_y(void) { return __builtin_amdgcn_workitem_id_y(); }
static inline int group_id_x(void) { return __builtin_amdgcn_workgroup_id_x(); }
static inline int group_id_y(void) { return __builtin_amdgcn_workgroup_id_y(); }
static inline int group_id_z(void) { return __builtin_amdgcn_workgroup_id_z(); }

// s_barrier only makes the waves meet; the fences order their memory accesses around it.
static inline void group_barrier(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

#else

static inline int local_id_x(void) { return get_local_id(0); }
static inline int local_id_y(void) { return get_local_id(1); }
static inline int group_id_x(void) { return get_group_id(0); }
static inline int group_id_y(void) { return get_group_id(1); }
static inline int group_id_z(void) { return get_group_id(2); }
static inline void group_barrier(void) { barrier(CLK_LOCAL_MEM_FENCE); }

#endif

#endif
