// The descriptor of a gfx9 kernel that uses neither LDS, scratch nor accumulation registers.
// Such a kernel starts with its arguments' address in s[0:1], its workgroup in s2 and its work-item in v0.
.macro kernel_descriptor name, kernarg_bytes, sgprs, vgprs
  // gfx90a (9.0.10) and gfx942 (9.4.2) require .amdhsa_accum_offset, and gfx908 rejects it.
  // .if is not allowed inside .amdhsa_kernel, so the directive travels as an argument.
  .if .amdgcn.gfx_generation_minor == 4 || .amdgcn.gfx_generation_stepping == 10
    descriptor_with \name, \kernarg_bytes, \sgprs, \vgprs, ".amdhsa_accum_offset (\vgprs + 3) / 4 * 4"
  .else
    descriptor_with \name, \kernarg_bytes, \sgprs, \vgprs
  .endif
.endm

.macro descriptor_with name, kernarg_bytes, sgprs, vgprs, directive
  .rodata
  .p2align 6
  .amdhsa_kernel \name
    .amdhsa_user_sgpr_kernarg_segment_ptr 1
    .amdhsa_system_sgpr_workgroup_id_x 1
    .amdhsa_kernarg_size \kernarg_bytes
    .amdhsa_next_free_sgpr \sgprs
    .amdhsa_next_free_vgpr \vgprs
    \directive
  .end_amdhsa_kernel
.endm
