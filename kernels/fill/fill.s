// Sets `count` 32-bit words to `value`.
//
//   out     pointer to the words
//   value   32-bit
//   count   32-bit, at most 2^30, because a store's byte offset has 32 bits
//
// A workgroup of 256 work-items writes 256 * WORDS_PER_ITEM consecutive words.
// There is no .amdgcn_target: the command line names the processor and its features.
.include "descriptor.inc"

.set BLOCK, 256

.text
.globl fill
.protected fill
.type fill, @function
.p2align 8
fill:
  s_load_dwordx4 s[4:7], s[0:1], 0  // s[4:5] = out, s6 = value, s7 = count
  s_mul_i32 s2, s2, BLOCK * WORDS_PER_ITEM
  v_add_u32 v0, s2, v0              // v0 = the index of this work-item's next word
  s_waitcnt lgkmcnt(0)
  v_mov_b32 v2, s6
  .rept WORDS_PER_ITEM
    // Indices only grow, so a lane that has passed the end never needs to be switched on again.
    v_cmp_gt_u32 vcc, s7, v0
    s_and_b64 exec, exec, vcc
    v_lshlrev_b32 v1, 2, v0
    global_store_dword v1, v2, s[4:5]
    v_add_u32 v0, BLOCK, v0
  .endr
  s_endpgm
.size fill, . - fill

kernel_descriptor fill, 16, 8, 3

// .sgpr_count includes the six registers that gfx9 reserves for VCC, XNACK and flat scratch.
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: fill
    .symbol: fill.kd
    .kernarg_segment_size: 16
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 0
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .max_flat_workgroup_size: 256
    .sgpr_count: 14
    .vgpr_count: 3
    .sgpr_spill_count: 0
    .vgpr_spill_count: 0
    .args:
      - {.name: out, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global}
      - {.name: value, .offset: 8, .size: 4, .value_kind: by_value}
      - {.name: count, .offset: 12, .size: 4, .value_kind: by_value}
...
.end_amdgpu_metadata
