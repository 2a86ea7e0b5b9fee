# AMD's specification pages list no product for this processor, so num_cu is a placeholder.
num_cu: [8]
placeholder_num_cu: true
wave_size: 32
lds_bytes: 65536
features: [wmma_gfx12, fp8, sparse]
generic: gfx11-7-generic
